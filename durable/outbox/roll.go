package outbox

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
)

// A roll is what a bulk change has yet to go through, as text: batches of the operations
// that were counted, each followed by a dot, and then a stretch that was not.
//
// It names them one by one because nothing shorter is exact. A transaction that was open
// during the count brings operations into the filter with earlier numbers and earlier times.
type roll string

// A mark is an operation as it was counted.
type mark struct{ seq, revision int64 }

// A stretch is the numbers beyond after, and up to last.
type stretch struct{ after, last int64 }

func (s stretch) empty() bool { return s.after >= s.last }

func (s stretch) roll() roll { return roll(fmt.Sprintf("%d~%d", s.after, s.last)) }

var errDamagedRoll = pkg.Invalid("Bulk.From is not from a Match or a Tally")

// check reads all of r, so that one that was cut short is refused before anything is changed.
func (r roll) check() error {
	for r != "" {
		marks, rest, err := r.batch()
		switch {
		case err != nil:
			return err
		case marks == nil:
			_, err = r.stretch()
			return err
		case rest == "":
			return errDamagedRoll
		}
		r = rest
	}
	return nil
}

// batch returns the first batch, and the rest. If only the stretch is left, it returns no marks.
func (r roll) batch() (marks []mark, rest roll, _ error) {
	text, after, found := strings.Cut(string(r), ".")
	if !found {
		return nil, r, nil
	}
	packed, err := zlib.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(text)))
	if err != nil {
		return nil, r, errDamagedRoll
	}
	raw, err := io.ReadAll(io.LimitReader(packed, 2*binary.MaxVarintLen64*sweepBatch))
	var m mark
	for numbers := bytes.NewReader(raw); err == nil && numbers.Len() > 0; marks = append(marks, m) {
		var gap int64
		if gap, err = binary.ReadVarint(numbers); err == nil {
			m.seq += gap
			m.revision, err = binary.ReadVarint(numbers)
		}
	}
	if err != nil || len(marks) == 0 || len(marks) > sweepBatch {
		return nil, r, errDamagedRoll
	}
	return marks, roll(after), nil
}

// stretch reads a roll that has no batches.
func (r roll) stretch() (s stretch, _ error) {
	after, last, _ := strings.Cut(string(r), "~")
	var errs [2]error
	s.after, errs[0] = strconv.ParseInt(after, 10, 64)
	s.last, errs[1] = strconv.ParseInt(last, 10, 64)
	if errors.Join(errs[:]...) != nil {
		return s, errDamagedRoll
	}
	return s, nil
}

// A rollWriter makes a roll from marks that come in order.
type rollWriter struct {
	text   []byte
	marks  []mark // of the batch that is not full yet
	packer *zlib.Writer
}

func (w *rollWriter) add(marks ...mark) {
	for _, m := range marks {
		if w.marks = append(w.marks, m); len(w.marks) == sweepBatch {
			w.endBatch()
		}
	}
}

func (w *rollWriter) endBatch() {
	if len(w.marks) == 0 {
		return
	}
	var (
		raw    []byte
		last   int64
		packed bytes.Buffer
	)
	for _, m := range w.marks {
		raw, last = binary.AppendVarint(binary.AppendVarint(raw, m.seq-last), m.revision), m.seq
	}
	if w.packer == nil {
		w.packer = zlib.NewWriter(nil)
	}
	w.packer.Reset(&packed)
	_, _ = w.packer.Write(raw) // a buffer takes all
	_ = w.packer.Close()
	w.text, w.marks = append(base64.RawURLEncoding.AppendEncode(w.text, packed.Bytes()), '.'), w.marks[:0]
}

// then returns the roll of what was added, followed by rest.
func (w *rollWriter) then(rest roll) roll {
	w.endBatch()
	return roll(w.text) + rest
}
