package mask

import "strings"

// bearer hides the credentials that follow the name of an HTTP authentication scheme.
func bearer(w word) (with, rest string, ok bool) {
	rest, spaced := strings.CutPrefix(w.after, " ")
	if !spaced || !strings.EqualFold(w.text, "Bearer") && w.text != "Basic" {
		return "", "", false
	}
	token := rest[:span(rest, isTokenByte)]
	isBase64 := len(token) >= 8 && token[1:] != strings.ToLower(token[1:])
	if !isBase64 && !looksRandom(rest) {
		return "", "", false
	}
	return w.text + " " + hidden, rest[len(bare(rest)):], true
}

// looksRandom reports whether text starts with what is more likely a secret than
// a word, a number, a file's name or the prefix of an error, such as "oauth2:".
func looksRandom(text string) bool {
	token := text[:span(text, isTokenByte)]
	if len(token) < 6 || hasPrefix(token, "/", ".") || strings.HasPrefix(text[len(token):], ":") {
		return false
	}
	hasLetter := span(token, func(c byte) bool { return !isLetter(c) }) < len(token)
	return hasLetter && strings.ContainsAny(token, "0123456789") || len(token) >= 32
}

// tokenPrefixes are what issuers put before their secrets, so that scanners can find them.
var tokenPrefixes = [...]string{
	"sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", // Stripe
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", // GitHub, GitLab
	"xoxb-", "xoxp-", "xoxa-", "xoxr-", "xapp-", // Slack
	"AKIA", "ASIA", "AIza", "ya29.", "GOCSPX-", // AWS, Google
	"sk-", "hf_", "npm_", "pypi-", "shpat_", "hvs.", "SG.", // OpenAI and Anthropic, Hugging Face, npm, PyPI, Shopify, Vault, SendGrid
	"eyJ", // a JSON Web Token
}

// prefixedToken hides a token that says what it is, and keeps the part that says so.
func prefixedToken(w word) (with, rest string, ok bool) {
	const shortest = 12
	if id, _, found := strings.Cut(w.text, "_secret_"); found && hasPrefix(id, "pi_", "seti_", "src_", "cs_") { // Stripe's client secrets
		return id + "_secret_" + hidden, w.after, true
	}
	for _, prefix := range tokenPrefixes {
		if prefix[0] != w.text[0] {
			continue
		}
		name, dotted := strings.CutSuffix(prefix, ".")
		first, found := strings.CutPrefix(w.text, name)
		if dotted && found {
			found = first == "" && strings.HasPrefix(w.after, ".")
			first = strings.TrimPrefix(w.after, ".")
			first = first[:span(first, isWordByte)]
		}
		isName := span(first, func(c byte) bool { return !isDigit(c) && (c < 'A' || c > 'Z') }) == len(first) // such as npm_config_registry
		if found && len(first) >= shortest && !isName {
			tail := strings.TrimRight(w.after[:span(w.after, func(c byte) bool { return isWordByte(c) || c == '.' })], ".")
			return prefix + hidden, w.after[len(tail):], true
		}
	}
	return "", "", false
}

// privateKey hides the body of a PEM block that holds a private key.
func privateKey(w word) (with, rest string, ok bool) {
	const label, longest = "PRIVATE KEY-----", len(" ENCRYPTED PRIVATE KEY-----")
	if w.text != "-----BEGIN" {
		return "", "", false
	}
	kind, _, ok := strings.Cut(w.after[:min(len(w.after), longest)], label)
	if !ok {
		return "", "", false
	}
	if end := strings.Index(w.after[len(kind+label):], "-----END"); end >= 0 {
		rest = w.after[len(kind+label)+end:]
	}
	return w.text + kind + label + hidden, rest, true
}
