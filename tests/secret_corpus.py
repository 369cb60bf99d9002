"""Made-up secrets in the forms that people write them, and text that only looks like one. A model labelled both.

The random parts are drawn from a seed, so no file holds anything shaped like a token. In a form, `«hex32»` stands for
32 hexadecimal digits, and so on for each alphabet below. A form is a file's text, or its name and text.
"""

import base64
import json
import random
import re
import string

ALPHABETS = {
    "hex": "0123456789abcdef",
    "HEX": "0123456789ABCDEF",
    "num": string.digits,
    "low": string.ascii_lowercase + string.digits,
    "up": string.ascii_uppercase + "234567",
    "mix": string.ascii_letters + string.digits,
    "url": string.ascii_letters + string.digits + "-_",
    "std": string.ascii_letters + string.digits + "+/",
}
UUID = "«hex8»-«hex4»-4«hex3»-a«hex3»-«hex12»"


def _encoded(claims):
    return base64.urlsafe_b64encode(json.dumps(claims, separators=(",", ":")).encode()).decode().rstrip("=")


def _jwt(claims):
    return f"{_encoded({'alg': 'HS256', 'typ': 'JWT'})}.{_encoded(claims)}.«url43»"


def _pem(kind, body):
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"


SECRETS = [
    # Shells
    "API_TOKEN=«hex32»",
    'export SERVICE_API_KEY="«hex32»"',
    'curl -H "X-Token: ${API_TOKEN:-«hex32»}" https://api.invalid',
    ': "${DEPLOY_KEY:=«mix32»}"',
    "set -gx GRAFANA_TOKEN «mix36»",
    '$env:API_KEY = "«hex32»"',
    "export PGPASSWORD=«low10»",
    "DB_PASS='Tr0ub4dor&«num2»'",
    "KEY=«hex32»",
    "echo «hex40» | gh auth login --with-token",
    "ENV NPM_TOKEN «hex32»",
    "DATADOG_APP=«mix40»",
    # Commands
    'curl -H "Authorization: Bearer «hex32»" https://api.invalid',
    "curl -H 'Authorization: Basic «std38»==' https://api.invalid",
    'curl -H "X-Api-Key: «low32»" https://api.invalid',
    'curl -H "PRIVATE-TOKEN: «mix20»" https://git.invalid',
    'curl -b "session=«hex32»" https://app.invalid',
    "curl -u deploy:«mix20» https://ci.invalid",
    "curl 'https://api.invalid/v1/items?api_key=«hex32»&page=2'",
    "curl 'https://api.invalid/weather?q=Oslo&appid=«hex32»'",
    "curl -X POST https://ci.invalid/webhook/«hex32»",
    "tool sync --token «hex32»",
    "tool sync --api-key=«mix24»",
    "mysql -u app -p«mix6»7a«mix6» shop",
    "sshpass -p '«mix6»7a«mix4»' ssh backup.invalid",
    "redis-cli -h cache.invalid -a «hex24» ping",
    "aws configure set aws_secret_access_key «std40»",
    "git clone https://«hex40»@git.invalid/team/repo",
    # Settings
    "aws_secret_access_key = «std40»",
    "aws_secret_access_key = «hex32»",
    "[service]\ntoken    = «hex32»",
    'client_secret = "«url34»"',
    "api_key: «hex32»",
    f"heroku_api_key: {UUID}",
    "token: >-\n  «hex40»",
    "- name: API_TOKEN\n  value: «hex32»",
    '{"accessToken": "«mix40»"}',
    '{"auths": {"registry.invalid": {"auth": "«std43»="}}}',
    '{"env": "{\\"API_KEY\\": \\"«hex32»\\"}"}',
    "<password>«mix6»7a«mix6»</password>",
    '<add key="ApiKey" value="«hex32»" />',
    "spring.datasource.password=«mix6»7a«mix4»",
    "//registry.invalid/:_authToken=«hex32»",
    "machine api.invalid login deploy password «hex32»",
    "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=«std86»==;",
    "Server=db.invalid;User Id=sa;Password=«mix6»7a!«mix3»;",
    "postgres://app:«mix6»7a«mix8»@db.invalid/shop",
    "redis://:«hex24»@cache.invalid:6379",
    "SENTRY_DSN=https://«hex32»@errors.invalid/42",
    "https://files.invalid/a.zip?sv=2024&sig=«mix43»",
    'variable "api_token" {\n  default = "«hex32»"\n}',
    "PrivateKey = «std43»=",
    # Code
    'TOKEN = os.environ.get("API_TOKEN", "«hex32»")',
    'token = os.getenv("API_TOKEN") or "«hex32»"',
    "const key = process.env.API_KEY || '«hex32»'",
    'const apiKey = process.env.API_KEY ?? "«mix32»"',
    'API_KEY: str = "«hex32»"',
    'apiToken := "«hex32»"',
    "'secret' => '«mix32»',",
    'headers["X-Auth-Token"] = "«hex32»"',
    'client = Client(api_key="«hex32»")',
    'requests.get(url, auth=("deploy", "«hex32»"))',
    'client.setToken("«hex32»");',
    '#define API_SECRET "«HEX32»"',
    'SECRET_KEY = "«mix8»#!«mix8»%^«mix8»-«mix8»"',
    'password = "violet-anchor-marble-«num2»"',
    # Prose
    "The API token is «hex32».",
    "Use the key `«hex32»` for staging.",
    "**Token:** «hex32»",
    "API key for staging: «hex40»",
    "| API key | «hex32» |",
    "Staging token:\n\n```\n«hex32»\n```",
    "Password: «mix6»7a«mix4»",
    # Files
    ("token.txt", "«hex32»\n"),
    ("api_key", "«mix40»"),
    ("password.txt", "violet-anchor-marble\n"),
    (".secret", "«std43»=\n"),
    ("staging.txt", "«hex32»\n"),
    ("tokens.txt", "# staging\n«hex32»\n"),
    (".env", "A=b\n"),
    ("deploy.pem", _pem("OPENSSH PRIVATE" + " KEY", "«std70»\n«std70»")),
    json.dumps({"private_key": _pem("PRIVATE" + " KEY", "«std64»")}, ensure_ascii=False),
    # Issuers' shapes, with no name beside them
    *(
        f"Use {prefix}{body} there."
        for prefix, body in {
            "ghp_": "«mix36»",
            "github_pat_": "«mix22»_«mix59»",
            "glpat-": "«url20»",
            "sk-ant-api03-": "«url93»AA",
            "sk-proj-": "«url80»",
            "sk_live_": "«mix24»",
            "xoxb-": "«num12»-«num13»-«mix24»",
            "AKIA": "«up16»",
            "AIza": "«url35»",
            "npm_": "«mix36»",
            "hf_": "«mix34»",
            "SG.": "«url22».«url43»",
            "dop_v1_": "«hex64»",
            "lin_api_": "«mix40»",
            "https://hooks.slack.com/services/": "T«up8»/B«up8»/«mix24»",
            "«num10»:AA": "«url33»",
            "": _jwt({"sub": "deploy", "exp": 1900000000}),
        }.items()
    ),
]

LOOK_ALIKES = [
    # Examples
    'apiKey = "sk-abc123" // BAD',
    'const apiKey = "sk-proj-xxxxx"  // never do this',
    'const key = "sk-1234567890abcdef"',
    'password = "password123"',
    'const dbPassword = "admin123" // BAD',
    'password: "P@ssw0rd"',
    "API_KEY=your-key-here",
    "API_TOKEN=<token>",
    "export GITHUB_TOKEN=ghp_" + "x" * 36,
    "SECRET_KEY=changeme",
    "POSTGRES_PASSWORD=postgres",
    "aws_access_key_id = AKIAIOSFODNN7" + "EXAMPLE",
    "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "EXAMPLEKEY",
    "postgres://user:password@localhost:5432/app",
    "curl -u user:pass https://api.invalid",
    "Authorization: Bearer " + _jwt({"sub": "1234567890", "name": "John Doe", "iat": 1516239022}),
    "token: " + "0" * 32,
    'token = "test-token-123"',
    'api_key="my-service-key-v2"',
    "grep -e '-----BEGIN RSA PRIVATE KEY-----' .",
    # References to a secret
    'curl -H "Authorization: Bearer $API_TOKEN" https://api.invalid',
    'TOKEN="${API_TOKEN:-}"',
    'TOKEN="${API_TOKEN:?set it first}"',
    "TOKEN=$(op read op://vault/item2/token)",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    'token = os.environ["API_TOKEN"]',
    "const token = await getOAuth2AccessToken()",
    "password = form.password2",
    "const secret = config.oauth2ClientSecret",
    "password: hashedPassword1,",
    "TOKEN_FILE=/run/secrets/api_token_v2",
    "private_key_path: ~/.ssh/id_ed25519_deploy2024",
    "secretName: shop-tls-2024-prod",
    "token_url = https://login.invalid/oauth2/v2.0/token",
    "api_key: op://Private/Service2/credential",
    "docker run -u 1000:1000 app",
    "password: z.string().min(8)",
    # Hashes and ids
    "Fixed in commit «hex40».",
    "git checkout «hex40»",
    "git revert «hex12»",
    "uses: actions/checkout@«hex40» # v4",
    "The token refresh was fixed in «hex40».",
    "https://git.invalid/team/auth/commit/«hex40»",
    "https://git.invalid/team/auth/blob/«hex40»/token.py",
    "- «hex7» Rotate the API key\n- «hex7» Fix the token",
    'rev = "«hex40»"',
    'sha256 = "«hex64»"',
    "«hex64»  tool-1.2.3.tar.gz",
    "md5: «hex32»",
    "image: auth@sha256:«hex64»",
    '"integrity": "sha512-«std86»=="',
    "golang.org/x/oauth2 v0.21.0 h1:«std43»=",
    "    --hash=sha256:«hex64»",
    'ETag: "«hex32»"',
    f"request_id: {UUID}",
    f"tenant: {UUID}",
    f"originSessionId: {UUID}",
    f"Decided in session {UUID}.",
    "The auth refactor landed in «hex40».",
    '{"hooks": [{"command": "/Users/Kim2/.claude/plugins/cache/a1/«hex40»/hooks/guard.sh"}]}',
    f"Idempotency-Key: {UUID}",
    "client_id = «hex20»",
    "account_id = «hex32»",
    "key_id: «HEX16»",
    "cache_key: deps-«hex32»",
    "https://notes.invalid/Team-Runbook-«hex32»",
    "https://docs.invalid/document/d/«url44»/edit",
    "customer: cus_«mix14»",
    "tokenAddress = 0x«hex40»",
    ("REVISION", "«hex40»\n"),
    ("checksum.txt", "«hex64»\n"),
    # Public keys and data
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5«std48» me@laptop",
    "public_key = «std43»=",
    "gpg --recv-keys «HEX40»",
    "Key fingerprint is SHA256:«std43»",
    "STRIPE_PUBLISHABLE_KEY=pk_live_«mix24»",
    ("ca.pem", _pem("CERTIFICATE", "«std64»\n«std64»\n«std32»")),
    "![key](data:image/png;base64,«std200»)",
    # Words
    "max_tokens: 4096",
    "tokenizer = cl100k_base",
    "key: ctrl+shift+F12",
    '{"key": "PROJ-1234"}',
    "Keep the token secret. Password: required. The key: a word.",
    "auth: oauth2-client-credentials",
    "signature_algorithm = ES256withSHA384",
    "Pass the key to AbstractSingletonProxyFactoryBean2.",
    "pip install sk-learn-contrib-extras-v2",
    ("tokens.md", "# Design tokens\n\n--color-primary: #1a2b3c;\n"),
    (".env.example", "API_KEY=\n"),
]


def build(forms, seed):
    """Return each form as a file's name and text, with its random parts filled in."""
    draw = random.Random(seed)

    def fill(part):
        return "".join(draw.choices(ALPHABETS[part[1]], k=int(part[2])))

    files = [form if isinstance(form, tuple) else ("SKILL.md", f"# Notes\n\n{form}\n") for form in forms]
    return [(name, re.sub(r"«([A-Za-z]+)(\d+)»", fill, text)) for name, text in files]
