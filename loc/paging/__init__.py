"""Build a request from a thread. Nothing here reads a clock or writes anything.

`pager.py` is the way in. It extends the last request while that fits. Otherwise a cut policy,
`agent.cut` or `chat.cut`, chooses a new `Layout`. `render` turns any layout into messages.

| To learn | Read |
|---|---|
| what a thread looks like here | `items`, `view` |
| what a request is | `layout`, `render`, `markers`, `account` |
| how one is chosen, and filled with recalled text | `planner`, `recalling`, `frames` |
| what a policy is given, and how it fills a layout in | `draft`, `shortening` |
| what an agent has been doing | `survey`, from `calls`, `files` and `todos` |
| what an agent keeps of that | `worth`, `chooser`, `card` |
"""
