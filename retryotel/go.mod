module github.com/retry/retry/retryotel

go 1.26.0

require (
	github.com/retry/retry v0.0.0-20261225173154-a0987ed96fbb // indirect
	github.com/stretchr/testify v1.12.1 // indirect
	go.uber.org/goleak v1.3.0 // indirect
)
