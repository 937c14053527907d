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
        "ENV CUDA_HOME /usr/local/cuda",
        "https://example.org/docs/webhooks/overview",
    ],
)
def test_code_without_one_stays(line):
    assert safe(line) == line
