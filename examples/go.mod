module github.com/retry/retry/examples

go 1.26.0

// This module is not published, so it builds against the checkout.
replace (
	github.com/retry/retry => ..
	github.com/retry/retry/durable => ../durable
	github.com/retry/retry/retrygrpc => ../retrygrpc
	github.com/retry/retry/retryotel => ../retryotel
)

require (
	github.com/stretchr/testify v1.12.1 // indirect
	go.uber.org/goleak v1.3.0 // indirect
)
