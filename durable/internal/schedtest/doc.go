// Package schedtest tests the outbox's scheduler from outside: whose turn it is,
// what a claim costs, and that no step is forgotten. It has only tests.
//
// The stress test runs one seed on each store. For more, pass -seeds.
package schedtest
