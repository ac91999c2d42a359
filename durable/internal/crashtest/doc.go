// Package crashtest holds the tests that kill and pause real worker processes,
// and cut them off from their database. The test binary is its own worker.
package crashtest
