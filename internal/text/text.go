// Package text turns the bytes of a file that a person has written into text.
//
// Every such file goes through [Decode], so that a job, a config or a key means the same whichever editor saved it.
package text

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error says where a file stops being text. It quotes nothing, since the file may hold a secret.
type Error struct {
	Name string
	Line int
}

// Error returns the file, the line and the remedy.
func (e *Error) Error() string {
	return fmt.Sprintf("%s:%d: this line is not UTF-8 text; save the file as UTF-8", e.Name, e.Line)
}

// ReadFile returns the text of a file of at most limit bytes, as [Decode] does.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(content)) > limit:
		return nil, fmt.Errorf("%s is larger than %d KiB", path, limit>>10)
	}
	return Decode(path, content)
}

// Decode returns a file's text in UTF-8, with no byte-order mark and with LF line ends. The file may be in UTF-8, or
// in UTF-16 with a byte-order mark. The name is only for the error, which is an [*Error].
//
// Any other encoding is refused, not guessed at: JSON would store the Latin-1 "pässword" with a replacement mark in
// it, and nobody would learn of that until a login failed.
func Decode(name string, file []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), file)
	// No text holds a NUL, but UTF-16 without its mark is full of them, and is valid UTF-8 for all that.
	text, _, hasNUL := bytes.Cut(text, []byte{0})
	if err != nil || hasNUL {
		return nil, &Error{Name: name, Line: 1 + bytes.Count(text, []byte("\n"))}
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}
