package main

import (
	"crypto/subtle"
	"net/http"
	"strings"
)

// behindToken serves next only at /TOKEN/. The console links by query alone, so the
// token stays in the path. A cookie would not do: a browser sends one to every port
// of localhost, and with requests that other pages make. The console's Referrer-Policy
// keeps the path from other origins, and a browser's history outlives the token.
func behindToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(strings.Trim(r.URL.Path, "/")), []byte(token)) != 1 {
			http.Error(w, "Open the whole link that retryctl serve printed. Each start makes a new one.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
