// Package browser drives the console in headless Chromium. To keep screenshots:
//
//	go test ./internal/lab/browser -run Screenshots -screenshots DIR
package browser
