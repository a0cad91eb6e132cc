package snapshot

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"caravan/model"
	"caravan/store"
)

// A file begins with a line that names its format. In format 2, parts follow, each a length of eight bytes and then a
// sealed [part]. So neither end needs the whole file in memory beside its contents. In format 1, all that follows the
// line is one sealed [Snapshot].
const (
	format1 = "caravan snapshot 1\n"
	format2 = "caravan snapshot 2\n"
)

// valuesInPart is how many jobs or variables share a part.
const valuesInPart = 64

// part holds some of a snapshot's values. Its numbers show if parts are missing, or are from another snapshot.
type part struct {
	Values       Snapshot
	Number, Last int
}

// Write writes the snapshot, encrypted.
func (s *Snapshot) Write(w io.Writer, sealer store.Sealer) error {
	parts := []Snapshot{{Tokens: s.Tokens, Revocations: s.Revocations, Namespaces: s.Namespaces, Shares: s.Shares, Receivers: s.Receivers, Scheduler: s.Scheduler}}
	for variables := range slices.Chunk(s.Variables, valuesInPart) {
		parts = append(parts, Snapshot{Variables: variables})
	}
	for jobs := range slices.Chunk(s.Jobs, valuesInPart) {
		parts = append(parts, Snapshot{Jobs: jobs})
	}
	if _, err := io.WriteString(w, format2); err != nil {
		return err
	}
	codec := store.NewCodec()
	for i, values := range parts {
		values.Taken, values.Origin = s.Taken, s.Origin
		sealed := sealer.Seal(codec.Encode(&part{values, i, len(parts) - 1}))
		if _, err := w.Write(append(binary.BigEndian.AppendUint64(nil, uint64(len(sealed))), sealed...)); err != nil {
			return err
		}
	}
	return nil
}

// Read reads a whole snapshot, of any size.
func Read(r io.Reader, sealer store.Sealer) (*Snapshot, error) {
	in := &reader{bufio.NewReader(r), sealer, store.NewCodec()}
	header := make([]byte, len(format2))
	_, err := io.ReadFull(in, header)
	s := new(Snapshot)
	switch {
	case err == nil && string(header) == format1:
		err = in.unseal(in, s)
	case err == nil && string(header) == format2:
		err = in.readParts(s)
	default:
		err = errors.New("it is not one, or a later release made it")
	}
	if err != nil {
		return nil, model.Invalid.Errorf("cannot read the snapshot: %v", err)
	}
	return s, nil
}

type reader struct {
	*bufio.Reader

	sealer store.Sealer
	codec  store.Codec
}

var errCutShort = errors.New("it is cut short or damaged")

func (in *reader) readParts(s *Snapshot) error {
	for number := 0; ; number++ {
		var size int64
		var sealed bytes.Buffer // grows as the bytes arrive, whatever the length says
		if binary.Read(in, binary.BigEndian, &size) != nil {
			return errCutShort
		}
		if _, err := io.CopyN(&sealed, in, size); err != nil {
			return errCutShort
		}
		var p part
		if err := in.unseal(&sealed, &p); err != nil {
			return err
		}
		if p.Number != number || number > 0 && (p.Values.Origin != s.Origin || !p.Values.Taken.Equal(s.Taken)) {
			return errCutShort
		}
		s.add(&p.Values)
		if p.Number == p.Last {
			break
		}
	}
	if _, err := in.ReadByte(); !errors.Is(err, io.EOF) {
		return errors.New("something follows its end")
	}
	return nil
}

func (in *reader) unseal(from io.Reader, target any) error {
	sealed, err := io.ReadAll(from)
	if err != nil {
		return fmt.Errorf("it did not arrive whole: %w", err)
	}
	plain, _, err := in.sealer.Unseal(sealed)
	if err != nil {
		return errors.New("it is damaged, or was saved under another cluster key: name a file that holds that key with -key-file")
	}
	return in.codec.Decode(plain, target)
}

func (s *Snapshot) add(more *Snapshot) {
	s.Taken, s.Origin = more.Taken, more.Origin
	s.Jobs = append(s.Jobs, more.Jobs...)
	s.Variables = append(s.Variables, more.Variables...)
	s.Receivers = append(s.Receivers, more.Receivers...)
	s.Shares = append(s.Shares, more.Shares...)
	s.Scheduler = append(s.Scheduler, more.Scheduler...)
	s.Tokens = append(s.Tokens, more.Tokens...)
	s.Revocations = append(s.Revocations, more.Revocations...)
	s.Namespaces = append(s.Namespaces, more.Namespaces...)
}
