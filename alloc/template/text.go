package template

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// textFunctions take the text last, so that it can come from a pipe.
func textFunctions() template.FuncMap {
	return template.FuncMap{
		"toLower":    strings.ToLower,
		"toUpper":    strings.ToUpper,
		"toTitle":    func(s string) string { return cases.Title(language.English, cases.NoLower).String(s) },
		"trimSpace":  strings.TrimSpace,
		"trim":       func(cutset, s string) string { return strings.Trim(s, cutset) },
		"trimPrefix": func(prefix, s string) string { return strings.TrimPrefix(s, prefix) },
		"trimSuffix": func(suffix, s string) string { return strings.TrimSuffix(s, suffix) },
		"replaceAll": func(from, to, s string) string { return strings.ReplaceAll(s, from, to) },
		"join":       func(separator string, list []string) string { return strings.Join(list, separator) },
		"split":      split,
		"splitToMap": splitToMap,
		"indent":     indent,

		"regexMatch":      regexp.MatchString,
		"regexReplaceAll": regexReplaceAll,

		"base64Encode":    func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
		"base64URLEncode": func(s string) string { return base64.URLEncoding.EncodeToString([]byte(s)) },
		"base64Decode":    decoder(base64.StdEncoding),
		"base64URLDecode": decoder(base64.URLEncoding),
		"md5sum":          func(s string) string { return fmt.Sprintf("%x", md5.Sum([]byte(s))) },
		"sha256Hex":       func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) },
		"hmacSHA256Hex":   hmacSHA256Hex,

		"timestamp": timestamp,
	}
}

func split(separator, s string) []string {
	s = strings.TrimSpace(s)
	if s == "" {
		return []string{}
	}
	return strings.Split(s, separator)
}

// splitToMap leaves out a part that has no separator within it.
func splitToMap(between, within, s string) map[string]string {
	pairs := map[string]string{}
	for _, part := range split(between, s) {
		if key, value, isPair := strings.Cut(part, within); isPair {
			pairs[key] = value
		}
	}
	return pairs
}

// indent leaves empty lines empty.
func indent(spaces int, s string) (string, error) {
	if spaces < 0 {
		return "", refusef("indent takes a number of spaces that is 0 or more")
	}
	margin := strings.Repeat(" ", spaces)
	var indented strings.Builder
	for line := range strings.Lines(s) {
		if line != "\n" {
			indented.WriteString(margin)
		}
		indented.WriteString(line)
	}
	return indented.String(), nil
}

func regexReplaceAll(pattern, replacement, s string) (string, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return "", err
	}
	return compiled.ReplaceAllString(s, replacement), nil
}

func decoder(encoding *base64.Encoding) func(string) (string, error) {
	return func(s string) (string, error) {
		decoded, err := encoding.DecodeString(s)
		return string(decoded), err
	}
}

func hmacSHA256Hex(message, key string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(message))
	return hex.EncodeToString(mac.Sum(nil))
}

func timestamp(layout ...string) (string, error) {
	switch now := time.Now().UTC(); {
	case len(layout) == 0:
		return now.Format(time.RFC3339), nil
	case len(layout) > 1:
		return "", refusef("timestamp takes at most one layout")
	case layout[0] == "unix":
		return strconv.FormatInt(now.Unix(), 10), nil
	default:
		return now.Format(layout[0]), nil
	}
}
