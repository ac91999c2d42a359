package known

import (
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
)

// link is one error of a chain.
type link struct {
	value // of err, unless that holds only text

	err   error
	reply Reply // that err holds, if any

	text      string // of the last link, unless a server's refusal makes it irrelevant
	inRequest bool   // it is inside a *url.Error
	netOp     string // of the nearest *net.OpError around it, such as "dial"
}

//nolint:errorlint // one link at a time
func (c Chain) appendLinks(links []link, err error) []link {
	var inRequest, refused bool
	var netOp string
	for err != nil && len(links) < maxLinks {
		links = append(links, link{err: err, inRequest: inRequest, netOp: netOp})
		l := &links[len(links)-1]
		if !holdsOnlyText(err) {
			l.value = valueOf(reflect.ValueOf(err))
			l.reply = c.replyIn(err, l.value)
		}
		refused = refused || l.reply.Status >= http.StatusBadRequest && l.reply.Header != nil

		switch e := err.(type) {
		case *url.Error:
			inRequest = true
		case *net.OpError:
			netOp = e.Op
		}
		if !holdsOnlyText(err) && batchIn(err) != nil {
			break
		}
		_, joined := err.(interface{ Unwrap() []error })
		if err = c.Next(err); err == nil && !joined && !refused && l.reply.Status == 0 {
			l.text = l.err.Error()
		}
	}
	return links
}

// replyIn returns the reply that err itself holds. V is err's value.
func (c Chain) replyIn(err error, v value) Reply {
	reply, own := c.Reply(err)
	if own {
		return reply
	}
	if find := finderFor(v.shape); find != nil {
		reply = find(v)
	}
	return withMethods(reply, err)
}

type replyFinder struct {
	fits func(*shape) bool
	find func(value) Reply
}

// finderFor chooses among replyFinders, once for each type. Most types have none.
func finderFor(s *shape) func(value) Reply {
	if s == nil {
		return nil
	}
	s.chooseFinder.Do(func() {
		if i := slices.IndexFunc(replyFinders[:], func(f replyFinder) bool { return f.fits(s) }); i >= 0 {
			s.findReply = replyFinders[i].find
		}
	})
	return s.findReply
}
