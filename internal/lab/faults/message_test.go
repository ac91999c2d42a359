package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/metadata"
)

// A message is what a request says, in any protocol.
type message struct {
	key       string // may be empty
	condition string // may be empty

	// The rest is for the servers' record, and means nothing to the library.
	visit    int  // 0 from the application; else which of the hop's incoming requests it is for
	proxies  int  // that it has passed
	receiver int  // which of a gateway's it is for; each has keys of its own
	request  int  // which http.Request it was made from
	later    bool // it comes of tryLater, and not of the call

	// unseenCall numbers a call of a client that has nothing of ours in it. No library
	// can see or stop what that client repeats, so all its sends count as one.
	unseenCall int
}

const (
	keyHeader    = "Idempotency-Key"
	recordHeader = "Record"
)

func (m message) record() string {
	return fmt.Sprint(m.visit, m.proxies, m.receiver, m.request, m.later, m.unseenCall)
}

func parseMessage(key, condition, record string) message {
	m := message{key: key, condition: condition}
	_, _ = fmt.Sscan(record, &m.visit, &m.proxies, &m.receiver, &m.request, &m.later, &m.unseenCall)
	return m
}

func messageOf(r *http.Request) message {
	return parseMessage(r.Header.Get(keyHeader), r.Header.Get("If-Match"), r.Header.Get(recordHeader))
}

func messageOfRPC(ctx context.Context) message {
	value := func(name string) string {
		return strings.Join(metadata.ValueFromIncomingContext(ctx, strings.ToLower(name)), ",")
	}
	return parseMessage(value(keyHeader), "", value(recordHeader))
}
