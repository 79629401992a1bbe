"""Build a request from a thread. Nothing here reads a clock or writes anything.

`pager.page` is the way in. It extends the last request while that fits. Otherwise a cut policy,
`agent.cut` or `chat.cut`, chooses a new `Layout`. `render` turns any layout into messages.
"""
