// Package texttest saves a text as people's editors do, for the tests of whatever reads their files.
package texttest

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

const byteOrderMark = "\ufeff"

// Saved returns a text in each form that must be read as the text itself, by the name of the form.
func Saved(text string) map[string][]byte {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string][]byte{
		"UTF-8":             []byte(text),
		"CRLF":              []byte(crlf),
		"BOM":               []byte(byteOrderMark + text),
		"UTF-16LE and CRLF": inUTF16(binary.LittleEndian, byteOrderMark+crlf),
		"UTF-16BE":          inUTF16(binary.BigEndian, byteOrderMark+text),
	}
}

// Latin1 returns a text in Latin-1, which must be refused unless it is all ASCII.
func Latin1(text string) (file []byte) {
	for _, r := range text {
		file = append(file, byte(r))
	}
	return file
}

func inUTF16(order binary.AppendByteOrder, text string) (file []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		file = order.AppendUint16(file, unit)
	}
	return file
}
