package mask_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/internal/mask"
)

// The tokens are put together here, so that no scanner takes them for real ones.
const random = "4eC39HqLyjWDarjtT1zd"

var secrets = [][2]string{
	{`Get "https://ann:pw@api.example/t0p?sig=s3cret": EOF`, `Get "https://api.example": EOF`},
	{`post to https://hooks.example/T0/s3cret: EOF`, `post to https://hooks.example: EOF`},
	{`(see http://[::1]:80/s3cret), http://[::1].`, `(see http://[::1]:80), http://[::1].`},
	{`is amqps://ann:p@ss@mq:5671/v down`, `is amqps://mq:5671 down`},
	{`mongodb+srv://ann:pw@a:1,b:2/db?x=y`, `mongodb+srv://a:1,b:2`},
	{`jdbc:sqlserver://db:1433;password=s3cret`, `jdbc:sqlserver://db:1433`},
	{`{"url":"https:\/\/a.example\/s3cret?a=b\u0026c=d","n":1}`, `{"url":"https:\/\/a.example","n":1}`},
	{`https://a.example/users/ann@b.example/s3cret`, `https://a.example`},
	{`parse "postgres://ann:s3/cret@db/shop": invalid port ":s3" after host`, `parse "postgres://xxxxx": invalid port "xxxxx" after host`},
	{`dial redis://ann:123/cret@db:6379 failed`, `dial redis://xxxxx failed`},
	{`dial redis://ann:p@s3/cret@db failed`, `dial redis://xxxxx failed`},
	{`parse "http://ann:s3 cret@db/": net/url: invalid userinfo`, `parse "http://db": net/url: invalid userinfo`},
	{`parse "http://ann:%s3cret@db": invalid URL escape "%s3"`, `parse "http://db": invalid URL escape "xxxxx"`},
	{"cannot parse `postgres://ann:s3 cret@db/x`: bad", "cannot parse `postgres://db`: bad"},
	{`failed to parse Location header "/s3cret/%zz": parse "/s3cret/%zz": invalid URL escape "%zz"`,
		`failed to parse Location header "xxxxx": parse "xxxxx": invalid URL escape "xxxxx"`},
	{`Get "/s3cret": stopped after 10 redirects`, `Get "xxxxx": stopped after 10 redirects`},
	{`GET /file?X-Amz-Date=1&code=s3cret: 403`, `GET /file?X-Amz-Date=xxxxx&code=xxxxx: 403`},
	{`open ann:s3/c@ret@tcp(db:3306)/shop: EOF`, `open ann:xxxxx@tcp(db:3306)/shop: EOF`},
	{`ann:s3cret@db.example:5432`, `ann:xxxxx@db.example:5432`},
	{`host=db password=s3&cret user=ann`, `host=db password=xxxxx user=ann`},
	{`host=db password = 's3 \'cret' user=ann`, `host=db password = 'xxxxx' user=ann`},
	{`Server=db;Pwd=s3 cret;Uid=ann`, `Server=db;Pwd=xxxxx;Uid=ann`},
	{`Pwd={s3;cret};Uid=ann`, `Pwd={xxxxx};Uid=ann`},
	{`PWD=s3cret;Uid=ann`, `PWD=xxxxx;Uid=ann`},
	{`{"id":"pi_1","client_secret":"a\"b","cvc":123,"token":null}`, `{"id":"pi_1","client_secret":"xxxxx","cvc":xxxxx,"token":null}`},
	{`{"credentials": {"a": ["}"], "b": "s3cret"}, "n": 1}`, `{"credentials": {xxxxx}, "n": 1}`},
	{`{'apiKey': 'abc'}`, `{'apiKey': 'xxxxx'}`},
	{`{User:ann Password:abc}`, `{User:ann Password:xxxxx}`},
	{`map[Accept:[*/*] Authorization:[Token abc]]`, `map[Accept:[*/*] Authorization:[xxxxx]]`},
	{`X-Api-Key: s3cret was refused`, `X-Api-Key: xxxxx was refused`},
	{`sent Bearer a.b-c/d1== and Basic dXNlcjpwYXNz.`, `sent Bearer xxxxx and Basic xxxxx.`},
	{`Invalid API Key provided: sk_live_` + random + `.`, `Invalid API Key provided: sk_live_xxxxx.`},
	{`ghp_` + random + `, ya29.` + random + `, eyJ` + random + `.e30.c2ln`, `ghp_xxxxx, ya29.xxxxx, eyJxxxxx`},
	{`no such intent: pi_1_secret_` + random, `no such intent: pi_1_secret_xxxxx`},
	{"bad -----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY-----", "bad -----BEGIN EC PRIVATE KEY-----xxxxx-----END EC PRIVATE KEY-----"},
}

func TestSecretsAreHidden(t *testing.T) {
	for _, s := range secrets {
		text, want := s[0], s[1]
		assert.Equal(t, want, mask.Text(text))
		assert.Equal(t, want, mask.Text(want), "masked again, as by an enclosing call")
		if !strings.Contains(text, `\'`) {
			assert.Equal(t, strconv.Quote(want), mask.Text(strconv.Quote(text)), "quoted")
		}
	}
}

func TestAHeaderIsHiddenToTheEndOfItsLine(t *testing.T) {
	assert.Equal(t, "Cookie: xxxxx\r\nAccept: */*", mask.Text("Cookie: a=b; c=\"d\"\r\nAccept: */*"))
	assert.Equal(t, "Cookie: xxxxx; try again later", mask.Text("Cookie: xxxxx; try again later"))
	assert.Equal(t, `"GET\nAuthorization: xxxxx`, mask.Text(`"GET\nAuthorization: Token abc`))
}

func TestASecretThatWasCutShortIsHidden(t *testing.T) {
	assert.Equal(t, `{"password":"xxxxx`, mask.Text(`{"password":"s3 cr`)) //nolint:testifylint // it is cut short, and no JSON
	assert.Equal(t, `{"secret":[xxxxx`, mask.Text(`{"secret":["s3 cr`))    //nolint:testifylint // it is cut short, and no JSON
	assert.Equal(t, `-----BEGIN PRIVATE KEY-----xxxxx`, mask.Text("-----BEGIN PRIVATE KEY-----\nMHc"))
}

var ordinary = []string{
	"",
	"dial tcp 10.0.0.1:443: connect: connection refused",
	"dial tcp [::1]:5432: i/o timeout",
	`Get "https://api.example:8443": context deadline exceeded`,
	`{"message":"https://api.example is down"}`,
	`open /etc/app/token: no such file or directory`,
	`open C:\temp\new\token.txt: access is denied`,
	`failed to parse "/etc/app.json": invalid character 'x' looking for beginning of value`,
	`parsing time "a/b" as "2006": cannot parse "a/b" as "2006"`,
	`Delete "report": in use`,
	`invalid header "a/b": too long`,
	`invalid port "http"`,
	`get token: oauth2: cannot fetch token: 401 Unauthorized`,
	`invalid password: too short`,
	`unexpected token: "}"`,
	`secrets "db-password": not found`,
	`authorization: denied`,
	`password= user=ann`,
	`{"client_secret":"","max_tokens":100,"code":"card_declined","key":"order-1"}`,
	`FATAL: password authentication failed for user "ann" (SQLSTATE 28P01)`,
	`Bearer token is missing; Basic authentication is off; Bearer realm="api"`,
	`user:ann@example.com may not pull nginx:1.27@sha256:0a1b2c`,
	`arn:aws:sts::123456789012:assumed-role/dev/ann@example.com is not authorized`,
	`rpc error: code = Unavailable desc = name resolver error`,
	`npm_config_registry, sk-learn, ASIA and task-4eC39HqLyjWDarjtT1zd`,
	`-----BEGIN CERTIFICATE-----`,
	"größer als 5 € \xff",
}

func TestOrdinaryTextIsUnchanged(t *testing.T) {
	for _, text := range ordinary {
		assert.Equal(t, text, mask.Text(text))
	}
}

// Quadratic work on a megabyte would take minutes.
func TestTimeIsLinear(t *testing.T) {
	for _, piece := range []string{
		"a", "a:", "a://", `"a://b `, `Get "`, `Get \"`, "Get '", `port "`, "token: ", "token=", "token=,", "token=)", "token:[", "token=a,b=",
		"?a=", "?a=&", "Bearer ", "SG.", "sk-a.", "-----BEGIN ", `\`, " ", "Cookie:", ";pwd=", "a:@", "token:.", "token: a/",
		`\'a://b `, `\\"a://b `,
	} {
		start := time.Now()
		mask.Text(strings.Repeat(piece, 1<<20/len(piece)))
		assert.Less(t, time.Since(start), 10*time.Second, piece)
	}
}

func FuzzAPasswordInAURLIsHidden(f *testing.F) {
	for _, s := range secrets {
		f.Add(s[0])
	}
	f.Fuzz(func(t *testing.T, password string) {
		mask.Text(password) // any text at all must not panic
		if strings.Contains(password, "@") {
			return // what follows may well be a host
		}
		got := mask.Text("Get " + strconv.Quote("https://ann:"+password+"@db/path") + ": EOF")
		assert.Contains(t, []string{`Get "https://db": EOF`, `Get "https://xxxxx": EOF`}, got)
	})
}

func BenchmarkText(b *testing.B) {
	for b.Loop() {
		mask.Text(`Post "https://api.example/v1/charges": dial tcp 10.0.0.1:443: connect: connection refused`)
	}
}
