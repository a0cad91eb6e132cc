package snapshot

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/cluster"
	"caravan/model"
)

func newKeyring(t *testing.T) *cluster.Keyring {
	keyring, err := cluster.ParseKeyring(cluster.NewKey())
	if err != nil {
		t.Fatal(err)
	}
	return keyring
}

func withVariables(count int, value string) *Snapshot {
	s := &Snapshot{Taken: time.Now()}
	for i := range count {
		s.Variables = append(s.Variables, &model.Variable{Key: model.VariableKey{Path: strconv.Itoa(i)}, Items: map[string]string{"v": value}})
	}
	return s
}

func TestALargeSnapshotIsReadWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 300 MB")
	}
	const count, size = 4200, 64 << 10
	keyring := newKeyring(t)
	in, out := io.Pipe()
	go func() { out.CloseWithError(withVariables(count, strings.Repeat("x", size)).Write(out, keyring)) }()
	read, err := Read(in, keyring)
	if err != nil || len(read.Variables) != count || len(read.Variables[count-1].Items["v"]) != size {
		t.Fatalf("it is not whole: %v", err)
	}
}

func TestASnapshotThatIsNotAsItWasSavedIsRefused(t *testing.T) {
	keyring := newKeyring(t)
	partsOf := func(s *Snapshot) (parts [][]byte) {
		var file bytes.Buffer
		if err := s.Write(&file, keyring); err != nil {
			t.Fatal(err)
		}
		parts = append(parts, file.Next(len(format2)))
		for file.Len() > 0 {
			parts = append(parts, file.Next(8+int(binary.BigEndian.Uint64(file.Bytes()))))
		}
		return parts
	}
	parts, other := partsOf(withVariables(3*valuesInPart, "v")), partsOf(withVariables(3*valuesInPart, "w"))
	whole := bytes.Join(parts, nil)
	if _, err := Read(bytes.NewReader(whole), keyring); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(bytes.NewReader(whole), newKeyring(t)); err == nil || !strings.Contains(err.Error(), "-key-file") {
		t.Errorf("another key gave %v", err)
	}
	rapid.Check(t, func(t *rapid.T) {
		part, at := rapid.IntRange(1, len(parts)-1).Draw(t, "part"), rapid.IntRange(0, len(whole)-1).Draw(t, "byte")
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		for name, file := range map[string][]byte{
			"cut short":          whole[:at],
			"cut between parts":  bytes.Join(parts[:part], nil),
			"flipped":            flipped,
			"without a part":     bytes.Join(slices.Delete(slices.Clone(parts), part, part+1), nil),
			"with a part twice":  bytes.Join(slices.Insert(slices.Clone(parts), part, parts[part]), nil),
			"with another's one": bytes.Join(slices.Replace(slices.Clone(parts), part, part+1, other[part]), nil),
		} {
			if _, err := Read(bytes.NewReader(file), keyring); err == nil {
				t.Fatalf("one that is %s was read", name)
			}
		}
	})
}
