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
