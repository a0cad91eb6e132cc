package alert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"caravan/model"
)

// postTimeout bounds one post, and so how long a receiver that hangs can hold up the others.
const postTimeout = 8 * time.Second

// Post tells a receiver some news, once. Its error holds no part of the URL, because every token can read it.
func Post(ctx context.Context, receiver *model.Receiver, news News, now time.Time) error {
	m := compose(receiver.Format, news, now)
	request, err := http.NewRequestWithContext(ctx, m.method, receiver.URL, bytes.NewReader(m.body))
	if err != nil {
		return errors.New("its URL cannot be read")
	}
	request.Header, request.Close = m.header, true
	request.Header.Set("User-Agent", "Caravan")
	client := http.Client{
		Timeout: postTimeout,
		// The agent contacts only what an admin has named. Besides, a redirect turns a POST into a GET, which would
		// succeed and tell nobody.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return withoutAddress(err, request.URL)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

func withoutAddress(err error, address *url.URL) error {
	if whole, ok := errors.AsType[*url.Error](err); ok {
		if whole.Timeout() {
			return fmt.Errorf("it did not answer within %s", postTimeout)
		}
		err = whole.Err
	}
	if step, ok := errors.AsType[*net.OpError](err); ok {
		err = step.Err
	}
	return errors.New(strings.ReplaceAll(err.Error(), address.Hostname(), "its host"))
}

// TestNews is what `agent alert test` sends: a problem that starts, and nothing that clears it. Alertmanager forgets it by itself.
func TestNews(now time.Time) News {
	return News{Started: []model.Problem{{
		ID: "test", Code: "test", Subject: model.Subject{Name: "cluster"}, Since: now,
		Cause: "this is a test of the way that alerts take", Remedy: "Nothing is wrong.",
	}}}
}
