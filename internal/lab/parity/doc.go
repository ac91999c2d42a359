// Package parity is the differential run: the same seeded traffic goes to the same misbehaving
// server through net/http, go-retryablehttp, a Transport and a Guard. It fails wherever another
// client completed a call safely and ours did not, and wherever ours repeated an effect.
//
//	go test ./internal/lab/parity                                           # a quick slice
//	go test ./internal/lab/parity -run Parity -v -calls 100000 -timeout 1h  # prints the tables
//	go test ./internal/lab/parity -run Parity -v -seed 17 -calls 1          # one scenario
//
// Some losses are known and counted, and do not fail it: judge_test.go lists them.
//
// A seed fixes one scenario, of one call or a few dozen. The network is in memory and time is
// fake, so a scenario takes the same course each time, but for goroutines that wake at one instant.
//
// To read it, start with what is drawn (scenario_test.go, fault_test.go), how each
// client is set up (clients_test.go), and what is a breach (judge_test.go).
package parity
