package vault

import (
	"context"
	"time"
)

// Revoke has a session's token revoked, and with it all its leases. It does not wait, so no Vault keeps an alloc from ending.
func (c *Client) Revoke(ended State) {
	if ended.Token == "" {
		return
	}
	ended.Secrets = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unwanted = append(c.unwanted, ended)
	c.wake.Ring()
}

// Run revokes tokens until ctx ends. While Vault is away it keeps trying, until a token has expired by itself.
func (c *Client) Run(ctx context.Context) error {
	for sleep(ctx, time.Time{}, c.wake) {
		c.mu.Lock()
		batch := c.unwanted
		c.unwanted = nil
		c.mu.Unlock()
		for _, ended := range batch {
			c.revoke(ctx, ended)
		}
	}
	return nil
}

func (c *Client) revoke(ctx context.Context, ended State) {
	for pauses := newPauses(); !ended.Lease.expired(time.Now()); {
		err := c.as(ended.Namespace, ended.Token).Auth().Token().RevokeSelfWithContext(ctx, "")
		// Vault refuses a token that is gone already, and a batch token, which cannot be revoked.
		if err == nil || failureOf(err).Refused || !sleep(ctx, time.Now().Add(pauses.NextBackOff()), nil) {
			return
		}
	}
}
