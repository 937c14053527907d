"""Tracebacks and findings quote lines of code, with whatever those hold."""

import pytest

from envdoctor.redact.output import safe

SECRET = "s3cr3tvalue99"


@pytest.mark.parametrize(
    "line",
    [
        "os.environ['HF_TOKEN'] = '{}'; import yaml",
        'os.environ["WANDB_API_KEY"]="{}"',
        "os.environ.setdefault('WANDB_API_KEY', '{}')",
        "token    =  '{}'",
        "API_KEY: str = '{}'",
        "api_key: Optional[str] = '{}'",
        "{{'token': b'{}'}}",
        "password = r'{}'",
        "requests.get(url, auth=('me', '{}'))",
        "password => '{}'",
        "<password>{}</password>",
        "machine example.org login me password {}",
        "ENV HF_TOKEN {}",
        "password:{}",
        "{{user:'me',apiKey:'{}'}}",
        "-H X-Auth-Token:{}",
        "export HF_TOKEN {}",
        "export DB_PASS '{} b'; python train.py",
        "setenv\tMYSQL_PWD\t{}",
        "set -gx db_password {}",
        "https://me:a/b:{}@example.org/simple",
        "postgres://me:{}:a/b@db:5432/runs",
        "redis://:a/{}@cache",
        "https://me:a/b@{}@example.org/simple",
        "SharedAccessSignature={}",
        "https://hooks.slack.com/services/T01ABCDEF/B02GHIJKL/{}",
        "https://discord.com/api/webhooks/123456789/{}",
    ],
)
def test_a_secret_in_code_or_in_a_setting_goes(line):
    assert SECRET not in safe(line.format(SECRET))


@pytest.mark.parametrize(
    "line",
    [
        "os.environ['CUDA_VISIBLE_DEVICES'] = '0,1'",
        "os.environ.setdefault('TOKENIZERS_PARALLELISM', 'false')",
        "if os.environ['HF_TOKEN'] == other:",
        "names = ['HF_TOKEN', 'WANDB_API_KEY']",
        "row.get('token', 'unknown')",
        "the login password was refused",
        "input('Password:')",
        "def login(password:str, token:Optional[str]):",
        "/etc/passwd:root is listed twice",
        "docker run -v /run/my-secret:/run/secret my-secret:latest",
        "lexer::token::kind2text; ms per token:12.5",
        "export HF_TOKEN before you start",
        "You must export HF_TOKEN first.",
        "export HF_TOKEN HF_HOME",
        "export SSH_KEY ~/.ssh/id_rsa",
        "setenv TOKENIZERS_PARALLELISM false",
        "https://example.org:8443/a:b@c.org",
        "http://[::1]:80/a:b@c.org",
        "http://a:80,http://b/c:d@e.org",
        "ENV CUDA_HOME /usr/local/cuda",
        "https://example.org/docs/webhooks/overview",
    ],
)
def test_code_without_one_stays(line):
    assert safe(line) == line


def test_a_short_password_goes_and_the_host_after_a_token_stays():
    assert safe("password:x") == "password:REDACTED"
    assert safe(f"x-access-token:{SECRET}@example.org/a") == "x-access-token:REDACTED@example.org/a"


@pytest.mark.parametrize("value", ["abcdefgh", "x", "Hunter", "ab1", "12345678", "none-of-yours"])
@pytest.mark.parametrize(
    "line",
    [
        "token:{}",
        "secret:{}",
        "client_secret:{} was refused",
        "credentials:'{}'",
        "invalid token:{}",
        "-H 'X-Vault-Token:{}'",
        "token:cls,secret:{}",
        "eos_token:end token:{}",
        "backend_token:{}",
        "log in [user:me token:{} ]",
    ],
)
def test_a_short_or_all_letter_value_after_a_colon_goes(line, value):
    assert safe(line.format(value)) == line.format("REDACTED")


def test_a_short_number_goes_unless_it_may_be_a_token_of_text():
    assert safe("secret:1234 auth_token:1234 token:1234") == (
        "secret:REDACTED auth_token:REDACTED token:1234"
    )


@pytest.mark.parametrize(
    "line",
    [
        "token:cls",
        "unexpected token:",
        "SyntaxError: Unexpected token:else",
        "eos_token:endoftext pad_token:'pad' next token:hello",
        "token:50256, token:<pad>, token:[CLS], token:##ing, token:Ġthe, token:▁the",
        "token:hello logprob:-0.25",
        "token:12ms token:0.5s",
        "token.py:12 secret.py:12 bin/get_secret:12: not found",
        "tiktoken:cl100k my-secret:v1.2 -v key:/run/my-secret:ro",
        "ids[token:end]",
        "f'{token:02x}'",
        "arn:aws:secretsmanager:eu-west-1:1234:secret:training",
        "{token:index for index, token in enumerate(words)}",
        "sorted(words, key=lambda token:token.text)",
        "def decode(token:int, secret:bytes=None, credentials:List[str]):",
        'print(f"token:{token}", "token:%s" % token)',
    ],
)
def test_what_is_plainly_no_secret_after_a_colon_stays(line):
    assert safe(line) == line
