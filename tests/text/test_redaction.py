import json

import pytest

from library_of_context.text.redaction import MARKER, redacted

FILL = "aB3" * 16
PEM = "-----{} RSA PRIVATE KEY-----"
SECRETS = [
    *(prefix + FILL for prefix in ("ghp_", "github_pat_", "glpat-", "sk-", "sk-ant-api03-", "hf_")),
    *(prefix + FILL for prefix in ("npm_", "sk_live_", "xoxb-1-", "AIza", "ya29.", "gsk_", "xai-")),
    "AKIA" + "AB34" * 4,
    f"eyJ{FILL}.eyJ{FILL}.{FILL}",
    f"{PEM.format('BEGIN')}\n  2\t{FILL}\n  3\t{FILL}=\n{PEM.format('END')}",
    f"{PEM.format('BEGIN')}\n{FILL}\n{FILL}",
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_credential_goes_from_text_and_from_json_arguments(secret):
    assert redacted({secret: [f"Use {secret} now"]}) == {MARKER: [f"Use {MARKER} now"]}
    arguments = json.dumps({"command": f'echo\n{secret}"'})
    assert json.loads(redacted(arguments)) == {"command": f'echo\n{MARKER}"'}


@pytest.mark.parametrize(
    "form",
    [
        "Authorization: Bearer {}",
        "postgres://ann:{}@db/shop",
        "AWS_SECRET_ACCESS_KEY={}",
        '"SecretAccessKey": "{}"',
    ],
)
def test_a_label_stays_and_its_value_goes(form):
    assert redacted(form.format(FILL)) == form.format(MARKER)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("DB_PASSWORD={}\nDB_HOST=db", "swordfish"),
        ("export SMTP_PASS={} && run", "p@ss;w0rd&1"),
        ("DB_PASSWORD={}", "%my.pass(1!"),
        ("AZURE_OPENAI_API_KEY={}", "9fceb02d0ae598e95dc970b74767f193"),
        ("STORAGE_KEY={}", "/" + FILL * 9 + "=="),
        ("db:\n  password: {}\n", "swordfish"),
        ("Server=db;Pwd={};Encrypt=yes", "hunter2"),
        ("connect(user='ann', password='{}')", "two words"),
        ('{{"clientSecret": "{}", "n": 1}}', "abc-def"),
        ('os.environ["API_TOKEN"] = "{}"', FILL),
        ("https://x.test/?token=no&api_key={}&page=2", FILL),
        ("curl -H 'X-Api-Key: {}'", FILL),
        ("login --password {} --user ann", "hunter2"),
    ],
)
def test_an_assigned_password_or_key_goes_and_its_name_stays(form, secret):
    assert redacted(form.format(secret)) == form.format(MARKER)
    assert json.loads(redacted(json.dumps(form.format(secret)))) == form.format(MARKER)


def test_a_field_that_is_named_as_a_secret_goes():
    given = {"password": "hunter2", "token": "word", "max_tokens": "4096"}
    assert redacted(given) == given | {"password": MARKER}


@pytest.mark.parametrize(
    "text",
    [
        'password = request.form["password"]',
        "def log_in(password: str, token: AccessToken = None):",
        "connect(password=password, secret=settings.app_secret)",
        'PASSWORD=os.getenv("PASSWORD") SECRET_KEY=$KEY',
        "self.password = password\n",
        'token = "identifier"; PRIMARY_KEY=id',
        "DB_PASSWORD=${DB_PASSWORD} API_KEY=<your key> PWD=/home/ann",
        '{"password": null, "secret": 12345, "a": "password:", "bcdef": 1}',
        "Here is the secret: nobody knows.",
        "if password == 'x': pass",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "I forgot my password",
        "3f2504e0-4f89-11d3-9a0c-0305e82c3301",
        "task-2024-migrate-the-billing-tables sk-fading-circle-animation",
        "http://localhost:8080/@ann postgres://ann:${PASSWORD}@db",
        f"if line == '{PEM.format('BEGIN')}': skip()",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    "unit",
    [
        "token=",
        "token='",
        "pwd=$",
        "eyJ",
        "eyJ-",
        "-sk-",
        "://a:",
        "Bearer ",
        "\\",
        " ",
        PEM.format("BEGIN") + " x",
    ],
)
def test_text_made_of_false_starts_does_not_hang(unit):
    redacted(PEM.format("BEGIN") + unit * (2**20 // len(unit)))
