import base64
import json

import pytest

from raydoctor.redact.redactor import Redactor
from tests.support.credentials import (
    KEY_BEGIN,
    KEY_END,
    KEY_LINES,
    PRIVATE_KEY,
    SHAPED,
    base64_json,
    generated,
    hexadecimal,
    traces_of,
)

# § stands for the secret. These are masked whatever it looks like.
NAMED_ON_ONE_LINE = r"""
ray start --head --redis-password § --port=6379
ray start --redis-password='§' --block
gcs_server --redis_password=§ --gcs_server_port=0
java -Dray.redis.password=§ -cp ray.jar
python train.py --db-password=§ --lr 0.1
python train.py --api-key "§" --token §
Namespace(host='0.0.0.0', redis_password='§', port=10001)
['raylet', '--redis-password', '§', '--node_id=1']
KEY=§ python train.py
PGPASSWORD=§ psql
WANDB_API_KEY=§
AWS_SECRET_ACCESS_KEY = §
DB_PASS=§
MY_TOKEN_2=§
SECRET_KEY_BASE=§
{"password": "§", "user": "x"}
{"clientSecret":"§"}
{'aws_credentials': {'aws_access_key_id': '§', 'aws_session_token': '§'}}
{'password': b'§'}
os.environ["HF_TOKEN"] = "§"
api_key=['§', '§'], port=8000
api_key=SecretStr('§')
    aws_secret_access_key: §
password: §
using password: § for this
x-api-key: §
W&B API key: §
Authorization: Bearer §
curl -H "Authorization: Basic §" http://head:8265
{'Proxy-Authorization': 'token §'}
Cookie: §
RAY_JOB_HEADERS={"X-Amzn-Oidc-Data": "§", "X-Other": "§"}
using RAY_JOB_HEADERS='{"X-Gateway": "§"}'
Env:[{Name:DATASET_ACCESS Value:§ ValueFrom:nil} {Name:RAY_PORT Value:6379 ValueFrom:nil}]
&EnvVar{Name:DATASET_ACCESS,Value:§,ValueFrom:nil,}
[{"value": "§", "name": "ANYTHING"}, {"value": "6379", "name": "RAY_PORT"}]
[{'value': '6379', 'name': 'RAY_PORT'}, {'value': '§', 'name': 'ANYTHING'}]
core.EnvVar{Name:"DATASET_ACCESS", Value:"§", ValueFrom:(*core.EnvVarSource)(nil)}
Server=db;Uid=sa;Pwd=§;Database=x
DefaultEndpointsProtocol=https;AccountName=x;AccountKey=§;EndpointSuffix=core.windows.net
https://api.example.com/v1?access_token=§&page=2
redirect=https%3A%2F%2Fx%3Fpassword%3D§%26a%3D1
redis://:§@10.0.0.1:6379/0
--extra-index-url https://deploy:§@pypi.example.com/simple
postgresql+psycopg2://app:§@db/prod
https://bucket.s3.amazonaws.com/a.zip?X-Amz-Expires=3600&X-Amz-Signature=§&x=1
https://storage.googleapis.com/b/a.zip?X-Goog-Signature=§
https://a.blob.core.windows.net/c/a.zip?sv=2022-11-02&sig=§
docker login -u deploy -p § registry.example.com
curl -u deploy:§ https://example.com
sshpass -p § ssh worker
requirepass §
<password>§</password>
password= §
env_vars={"A": os.environ.get("A", "x"), "B": "§"}
Credentials(access_key='§', token='§')
credentials=Credentials(secret_key='§')
Creating runtime env: {"env_vars": {"OMP_NUM_THREADS": "4", "ANYTHING": "§", "other": "§"}, "pip": []}
runtime_env={'env_vars': {'A': '§'}}
Setting environment variables: {'ANYTHING': '§', 'NCCL_DEBUG': 'INFO'}
environ({'HOME': '/root', 'ANYTHING': '§'})
{"env": [{"name": "ANYTHING", "value": "§"}]}
{'name': 'ANYTHING', 'value': '§'}
'run_options': ['-e ANYTHING=§', '--env OTHER=§']
export ANYTHING=§ && ray start
    api_key: str = "§"
def connect(password: Optional[str] = '§'):
echo "§" | docker login --username deploy --password-stdin
curl --user=deploy:§ https://example.com
mysqldump -uroot -p§ prod
requests.get(url, auth=('deploy', '§'))
HTTPBasicAuth(user, "§")
reader.option("password", "§")
| db_password | § |
<SessionToken>§</SessionToken>
{&quot;password&quot;: &quot;§&quot;}
api_key=&#39;§&#39;, port=1
?config=%7B%22password%22%3A%22§%22%7D
""".strip().splitlines()
NAMED = [
    *NAMED_ON_ONE_LINE,
    "│ train_loop_config/db_password                    § │",
    "│ db_password   │ § │",
    "{“password”: “§”}",
    "env_vars:\n  OMP_NUM_THREADS: '1'\n  ANYTHING: §\n  OTHER: \"§\"\npip: []",
    "    - name: ANYTHING\n      value: §\n    - name: RAY_PORT\n      value: '6379'",
    "    - value: §\n      name: ANYTHING\n    - value: '6379'\n      name: RAY_PORT",
    "- value: '§'\n  name: ANYTHING\n- name: RAY_PORT\n  value: '6379'",
    "  password: |\n    §\n    §\n  user: x",
    '{\n "env_vars": {\n  "A": "§",\n  "B": "§"\n }\n}',
    "    Environment:\n      ANYTHING:   §\n      RAY_IP:   (v1:status.podIP)\n    Mounts:",
    '"args": [\n "--redis-password",\n "§"\n]',
    "\x1b[36mpassword\x1b[0m=\x1b[35m§\x1b[0m",
]

# These are masked when the value looks generated.
GENERATED = """
token=§
{"token": "§"}
key=§
{'auth': '§'}
the token is §
Incorrect API key provided: §
spark.hadoop.fs.s3a.access.key §
fs.azure.account.key.me.dfs.core.windows.net=§
aws configure set aws_secret_access_key §
https://§@github.com/org/repo.git
https://§:x-oauth-basic@github.com/org/repo.git
sent Bearer § to the proxy
headers=[('authorization', '§')]
export RAY_MY_SETTING=§
Running entrypoint for job a: ANYTHING=§ python train.py
export NCCL_DEBUG=INFO ANYTHING=§
declare -x ANYTHING="§"
srun --export=ALL,ANYTHING=§ ray start
os.environ['ANYTHING'] = '§'
OTEL_EXPORTER_OTLP_HEADERS=§
os.getenv("OPENAI_API_KEY", default="§")
[(b'host', b'api'), (b'x-api-key', b'§')]
conf.set("fs.s3a.secret.key", "§")
  wandb_api_key ................... §
hf_token -> §
vllm serve --api-key § § § --port 8000
serve --api-key § § meta-llama/Meta-Llama-3-70B-Instruct
['vllm', '--api-key', '§', '§', 'train.py']
Invalid token '§'
Max retries exceeded with url: /bot123456789:§/sendMessage
https://discord.com/api/webhooks/123456789012345678/§
https://maps.example.com/api?key=§&q=1
""".strip().splitlines()

HARMLESS = rf"""
max_tokens=128 tokenizer=gpt2 num_tokens: 4096000 total_tokens=123456789
Started worker process with pid 512, the token is 12
default_worker.py --startup-token=12 --runtime-env-hash=-1234567890 --redis-password= --node-id=1
{{"eos_token": "<|endoftext|>", "pad_token_id": 50256, "token": "Hello", "token_ids": [1, 2]}}
time_per_token=0.0231 first_token: 0.25 token=12 forward_pass=125ms
Namespace(redis_password=None, api_key='', hf_token=True)
{{"password": null, "secret": false, "credentials": {{}}, "secrets": []}}
RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=/etc/ray/token TOKENIZERS_PARALLELISM=false
Set RAY_AUTH_TOKEN=<your-token> or pass Authorization: Bearer <token>
ray start --redis-password=$REDIS_PASSWORD --password-file /run/password
'auth': {{'ssh_user': 'ubuntu', 'ssh_private_key': '~/ray_bootstrap_key.pem'}}
redis.exceptions.AuthenticationError: Client sent AUTH, but no password is set
WRONGPASS invalid username-password pair or user is disabled.
NoCredentialsError: Unable to locate credentials
Could not load credentials: file not found
Invalid password: authentication failed
Failed to load credentials: FileNotFoundError: no such file
Cannot refresh token: requests.exceptions.ConnectionError(111)
Error fetching token: HTTPConnectionPool(host='vault', port=80): Read timed out
Failed to get secret: 403 Forbidden
    def connect(password: str = None, api_key: str = os.getenv("A")):
| password | learning_rate |
fields = ("password", "email", "api_key", "created_at")
azure-keyvault-secrets                   4.7.0
SHA256={hexadecimal(7, 64)} RUN_ID={hexadecimal(8, 32)} NODE={hexadecimal(9, 56)}
MODEL=meta-llama/Meta-Llama-3-70B-Instruct CHECKPOINT=/mnt/{hexadecimal(10, 32)}/last
KeyError: 'episode_reward_mean'
key=node.kubernetes.io/not-ready key: placement_group_bundle
Failed to get key {hexadecimal(1, 56)} key={hexadecimal(2, 24)}01000000
node_id={hexadecimal(3, 56)} commit {hexadecimal(4, 40)} sha256:{hexadecimal(5, 64)}
    redis_password=self.redis_password,
    token = os.environ.get("HF_TOKEN")
    print("password: " + mask(value))
{{"prompt": "Enter password: ", "n": 1}}
secretName: ray-tls  secretKeyRef: imagePullSecrets: []
task-0123456789abcdef0123456789 disk-pressure-on-node-1234567890
ray://10.0.0.1:10001 git+ssh://git@github.com/org/repo.git http://head:8265/api/jobs@latest
abfss://container@account.dfs.core.windows.net/data
docker://rayproject/ray@sha256:{hexadecimal(6, 64)}
{{"env_vars": {{"NCCL_DEBUG": "INFO", "CUDA_VISIBLE_DEVICES": "0,1", "RAY_DEDUP_LOGS": "0"}}}}
export RAY_ADDRESS=10.0.0.1:6379 PATH=/usr/bin
{{'env': {{'size': 5}}, 'name': 'trainer', 'value': 3}}
hf_transfer hf_hub_download ray==2.9.3 torch 2.1.0+cu121
""".strip().splitlines()


def escaped(text, times):
    for _ in range(times):
        text = json.dumps({"message": text})
    return text


@pytest.mark.parametrize("template", NAMED)
@pytest.mark.parametrize("secret", ["hunter2x", generated("named")], ids=["short", "generated"])
def test_only_the_value_is_masked(template, secret):
    assert Redactor().text(template.replace("§", secret)) == template.replace("§", "[masked]")


@pytest.mark.parametrize("template", GENERATED)
def test_vague_names_mask_generated_values(template):
    assert Redactor().text(template.replace("§", generated("vague"))) == template.replace("§", "[masked]")


@pytest.mark.parametrize("template", NAMED_ON_ONE_LINE + GENERATED)
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_escaped_json_is_masked_and_stays_valid(template, depth):
    line = escaped("start\n" + template.replace("§", generated("deep")), depth)
    assert Redactor().text(line) == escaped("start\n" + template.replace("§", "[masked]"), depth)


@pytest.mark.parametrize("line", HARMLESS)
@pytest.mark.parametrize("depth", [0, 1])
def test_what_the_diagnosis_needs_survives(line, depth):
    assert Redactor().text(escaped(line, depth)) == escaped(line, depth)


@pytest.mark.parametrize("name", SHAPED)
@pytest.mark.parametrize("template", ["§", "got §, retrying", r'"a\n§\n"', "\x1b[31m§\x1b[0m", "x%3D§&y"])
def test_shapes_need_no_name(name, template):
    assert Redactor().text(template.replace("§", SHAPED[name])) == template.replace("§", "[masked]")


@pytest.mark.parametrize("secret", ['a b"c', "it's", "back\\slash\\", "p@ss/w:rd#1", "a,b;c&d)e", "pässwörd"])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_quoted_values_may_hold_anything(secret, depth):
    line = escaped(json.dumps({"password": secret, "port": 1}), depth)
    assert Redactor().text(line) == escaped(json.dumps({"password": "[masked]", "port": 1}), depth)


@pytest.mark.parametrize("secret", ["p@ss:w0rd", "ab/cd+ef", "a#b?c", "it's", "%40x%2F"])
def test_passwords_in_urls_may_be_unescaped(secret):
    assert Redactor().text(f"get https://me:{secret}@host/a.zip") == "get https://me:[masked]@host/a.zip"


def test_an_aws_secret_is_known_by_the_id_next_to_it():
    assert Redactor().text(f"('{SHAPED['aws id']}', '{generated(1, 40)}')") == "('[masked]', '[masked]')"


@pytest.mark.parametrize("header", ["Cookie: §", "Authorization: AWS4-HMAC-SHA256 §"])
def test_a_header_of_several_parts_goes_whole(header):
    line = header.replace("§", f"a=1; b=2, Signature={hexadecimal(1, 64)}") + " sent"
    assert Redactor().text(line) == header.replace("§", "[masked]") + " sent"


def test_a_shortened_value_is_masked_to_the_end_of_its_line():
    assert Redactor().text("password='two words\nnext") == "password='[masked]\nnext"


@pytest.mark.parametrize("message", ["password='", "password='cut sh", '"password": ', "Cookie: '"])
def test_a_value_shortened_inside_a_json_record_leaves_it_valid(message):
    record = json.loads(Redactor().text(json.dumps({"message": message, "pid": 1, "other": "it's"})))
    assert record == {"message": message.replace("cut sh", "[masked]"), "pid": 1, "other": "it's"}


def test_a_number_in_json_stays_a_number():
    assert Redactor().text('{"password": 5241590000000000}') == '{"password": 0}'


@pytest.mark.parametrize(
    "text",
    [
        PRIVATE_KEY,
        PRIVATE_KEY.replace("\n", "\r\n"),
        PRIVATE_KEY.replace("\n", " "),
        escaped(PRIVATE_KEY, 1),
        escaped(PRIVATE_KEY, 2),
        "".join(f"(train pid=12) {line}\n" for line in PRIVATE_KEY.splitlines()),
        "".join(escaped(line, 1) + "\n" for line in PRIVATE_KEY.splitlines()),
        PRIVATE_KEY.removeprefix(KEY_BEGIN),
        PRIVATE_KEY.replace(KEY_END, "Segmentation fault"),
    ],
    ids=["plain", "crlf", "flat", "json", "json twice", "prefixed", "json lines", "no begin", "no end"],
)
def test_private_keys_go_and_all_around_them_stays(text):
    expected = text
    for line in KEY_LINES:
        expected = expected.replace(line, "[masked]")
    assert Redactor().text(text) == expected


def test_base64_config_is_masked_inside():
    def command(secret):
        spilling = json.dumps({"type": "smart_open", "params": {"uri": f"s3://me:{secret}@bucket/spill"}})
        return f"gcs_server --config_list={base64_json({'object_spilling_config': spilling})} --port=1"

    assert Redactor().text(command(generated("spill"))) == command("[masked]")


def test_shortened_base64_config_is_still_read():
    secret = generated("cut")
    config = base64_json({"password": secret, "other": "x" * 50})[:61]
    masked = Redactor().text(f"--config_list={config}").partition("=")[2]
    assert not traces_of(secret, base64.b64decode(masked).decode())


def test_kinds_are_counted_once():
    redactor = Redactor()
    redactor.text(redactor.text(f"{SHAPED['github']} password=hunter2x https://a:hunter2x@b/"))
    assert redactor.masked == {"GitHub token": 1, "secret by name": 1, "password in URL": 1}


@pytest.mark.parametrize("line", ['ftp = FTP("files", "etl", "{}")', "+ rabbitmqctl add_user ray {}"])
def test_a_password_beside_an_account_is_masked(line):
    assert Redactor().text(line.format("Summerhouse2024")) == line.format("[masked]")
