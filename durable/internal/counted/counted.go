// Package counted writes down which operations were counted for a bulk change, as
// text that a browser or another process can hand back.
package counted

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/retry/retry/durable/internal/check"
)

// A List is what a bulk change has yet to go through, as text: batches of the operations
// that were counted, each followed by a dot, and then a Range that was not.
//
// It names them one by one because nothing shorter is exact. A transaction that was open
// during the count brings operations into the filter with earlier numbers and earlier times.
type List string

// A Mark is an operation as it was counted.
type Mark struct{ Seq, Revision int64 }

// A Range is the numbers beyond After, and up to Last.
type Range struct{ After, Last int64 }

// Empty reports whether s has no number.
func (s Range) Empty() bool { return s.After >= s.Last }

// List returns the List that has only s.
func (s Range) List() List { return List(fmt.Sprintf("%d~%d", s.After, s.Last)) }

// Batch is how many operations are changed in one transaction.
const Batch = 250

var errDamaged = check.Package("outbox").Invalid("Bulk.From is not from a Match or a Tally")

// Check reads all of r, so that one that was cut short is refused before anything is changed.
func (r List) Check() error {
	for r != "" {
		marks, rest, err := r.Next()
		switch {
		case err != nil:
			return err
		case marks == nil:
			_, err = r.Range()
			return err
		case rest == "":
			return errDamaged
		}
		r = rest
	}
	return nil
}

// Next returns the first batch, and the rest. If only the Range is left, it returns no marks.
func (r List) Next() (marks []Mark, rest List, _ error) {
	text, after, found := strings.Cut(string(r), ".")
	if !found {
		return nil, r, nil
	}
	packed, err := zlib.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(text)))
	if err != nil {
		return nil, r, errDamaged
	}
	raw, err := io.ReadAll(io.LimitReader(packed, 2*binary.MaxVarintLen64*Batch))
	var m Mark
	for numbers := bytes.NewReader(raw); err == nil && numbers.Len() > 0; marks = append(marks, m) {
		var gap int64
		if gap, err = binary.ReadVarint(numbers); err == nil {
			m.Seq += gap
			m.Revision, err = binary.ReadVarint(numbers)
		}
	}
	if err != nil || len(marks) == 0 || len(marks) > Batch {
		return nil, r, errDamaged
	}
	return marks, List(after), nil
}

// Range reads a List that has no batches.
func (r List) Range() (s Range, _ error) {
	after, last, _ := strings.Cut(string(r), "~")
	var errs [2]error
	s.After, errs[0] = strconv.ParseInt(after, 10, 64)
	s.Last, errs[1] = strconv.ParseInt(last, 10, 64)
	if errors.Join(errs[:]...) != nil {
		return s, errDamaged
	}
	return s, nil
}

// A Writer makes a List from marks that come in order.
type Writer struct {
	text   []byte
	marks  []Mark // of the batch that is not full yet
	packer *zlib.Writer
}

// Add adds marks.
func (w *Writer) Add(marks ...Mark) {
	for _, m := range marks {
		if w.marks = append(w.marks, m); len(w.marks) == Batch {
			w.endBatch()
		}
	}
}

func (w *Writer) endBatch() {
	if len(w.marks) == 0 {
		return
	}
	var (
		raw    []byte
		last   int64
		packed bytes.Buffer
	)
	for _, m := range w.marks {
		raw, last = binary.AppendVarint(binary.AppendVarint(raw, m.Seq-last), m.Revision), m.Seq
	}
	if w.packer == nil {
		w.packer = zlib.NewWriter(nil)
	}
	w.packer.Reset(&packed)
	_, _ = w.packer.Write(raw) // a buffer takes all
	_ = w.packer.Close()
	w.text, w.marks = append(base64.RawURLEncoding.AppendEncode(w.text, packed.Bytes()), '.'), w.marks[:0]
}

// Then returns the List of what was added, followed by rest.
func (w *Writer) Then(rest List) List {
	w.endBatch()
	return List(w.text) + rest
}
