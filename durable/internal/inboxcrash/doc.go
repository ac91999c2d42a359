// Package inboxcrash holds tests that run the inbox in real server processes,
// race them against each other, and kill them.
package inboxcrash
