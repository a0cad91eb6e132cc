package artifact

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-getter/v2"

	"caravan/model"
)

// source is where an artifact comes from, and how it is to be fetched.
type source struct {
	git bool
	// url has in its query the options that are for the server, and the checksum.
	url *url.URL
	// part is the file or folder to take out of an archive or a repository. It may hold wildcards.
	part string

	// format is that of a download which is to be unpacked, and name that of one which is a single file.
	format, name string

	// ref, depth and sshKey are the options of a repository.
	ref, depth string
	sshKey     []byte
}

// parseSource finds all that can be wrong with an artifact's source and options, without asking any server.
func parseSource(spec model.Artifact) (source, error) {
	s, err := parseAddress(spec)
	switch {
	case err != nil:
	case s.git:
		err = s.takeGitOptions(spec.Mode)
	default:
		err = s.takeDownloadOptions(spec.Mode)
	}
	return s, err
}

func parseAddress(spec model.Artifact) (source, error) {
	text, err := expandShorthand(strings.TrimSpace(spec.Source))
	if err != nil {
		return source{}, err
	}
	forced, rest, isForced := strings.Cut(text, "::")
	if isForced && !strings.ContainsAny(forced, "/:") {
		text = rest
	} else {
		forced = ""
	}
	var s source
	text, s.part = getter.SourceDirSubdir(text)
	s.part = strings.Trim(s.part, "/")
	s.url, err = url.Parse(text)
	if err != nil {
		return source{}, errors.New("the source is not a valid URL") // the parser's message would quote it
	}
	web := []string{"http", "https"}
	s.git = forced == "git" || forced == "" && (s.url.Scheme == "git" || s.url.Scheme == "ssh")
	supported := s.git && slices.Contains(gitProtocols(), s.url.Scheme) ||
		slices.Contains(web, s.url.Scheme) && (forced == "" || slices.Contains(web, forced))
	if !supported || s.url.Host == "" {
		return source{}, errors.New("only http(s) URLs and git repositories on a server are supported, such as " +
			"https://HOST/FILE or git::https://HOST/REPO")
	}
	if s.part != "" && !filepath.IsLocal(s.part) {
		return source{}, fmt.Errorf("the part %q leads out of the artifact", s.part)
	}
	query := s.url.Query()
	for name, value := range spec.Options {
		query.Set(name, value)
	}
	s.url.RawQuery = query.Encode()
	return s, nil
}

// expandShorthand turns github.com/OWNER/REPO and its like into URLs. None of these detectors asks the network.
func expandShorthand(text string) (string, error) {
	address, query, _ := strings.Cut(strings.TrimPrefix(text, "git::"), "?")
	if strings.Contains(address, "://") {
		return text, nil
	}
	for _, detector := range []getter.Detector{new(getter.GitHubDetector), new(getter.GitLabDetector), new(getter.GitDetector)} {
		expanded, detected, err := detector.Detect(address, "")
		if detected || err != nil {
			return strings.TrimSuffix(expanded+"?"+query, "?"), err
		}
	}
	return text, nil
}

// take removes an option from the URL, and returns its value.
func (s *source) take(option string) string {
	query := s.url.Query()
	value := query.Get(option)
	query.Del(option)
	s.url.RawQuery = query.Encode()
	return value
}

// Describe returns a source without its credentials, for events and logs: that is, without its user and query.
func Describe(source string) string {
	source, _, _ = strings.Cut(source, "?")
	scheme, rest, hasScheme := strings.Cut(source, "://")
	if !hasScheme {
		return source[strings.LastIndexByte(source, '@')+1:]
	}
	host, _, _ := strings.Cut(rest, "/")
	if _, err := url.Parse("//" + host); err != nil { // a password with a slash in it
		host = rest
	}
	return scheme + "://" + rest[strings.LastIndexByte(host, '@')+1:]
}
