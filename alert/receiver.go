package alert

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"caravan/model"
	"caravan/store"
)

const (
	maxReceivers = 32
	maxURLBytes  = 4096
)

// Formats lists the formats.
func Formats() []model.AlertFormat {
	return []model.AlertFormat{
		model.FormatJSON, model.FormatSlack, model.FormatDiscord, model.FormatNtfy, model.FormatAlertmanager, model.FormatHeartbeat,
	}
}

// NewReceiver checks what an admin has given. Without a format, the URL decides. No error quotes the URL, which is a secret.
func NewReceiver(name, address string, format model.AlertFormat) (*model.Receiver, error) {
	parsed, err := url.Parse(address)
	switch {
	case !model.IsWord(name, "-_."):
		return nil, model.Invalid.Errorf("a receiver's name is up to %d letters, digits, dashes, underscores and dots", model.MaxWord)
	case len(address) > maxURLBytes:
		return nil, model.Invalid.Errorf("a receiver's URL may have up to %d bytes", maxURLBytes)
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return nil, model.Invalid.Errorf("a receiver needs a URL that begins with https:// or http://, and names a host")
	case format != "" && !slices.Contains(Formats(), format):
		return nil, model.Invalid.Errorf("there is no format %q; the formats are %v", format, Formats())
	case format == model.FormatAlertmanager && !strings.HasSuffix(parsed.Path, alertmanagerPath):
		return nil, model.Invalid.Errorf("Alertmanager takes alerts at a URL that ends in %s", alertmanagerPath)
	}
	return &model.Receiver{Name: name, ID: model.NewID[model.ReceiverID](), URL: address, Format: cmp.Or(format, formatOf(parsed))}, nil
}

const alertmanagerPath = "/api/v2/alerts"

func formatOf(address *url.URL) model.AlertFormat {
	switch host := strings.ToLower(address.Hostname()); {
	case host == "hooks.slack.com":
		return model.FormatSlack
	case host == "discord.com" || host == "discordapp.com":
		return model.FormatDiscord
	case strings.HasPrefix(host, "ntfy."):
		return model.FormatNtfy
	case strings.HasSuffix(address.Path, alertmanagerPath):
		return model.FormatAlertmanager
	default:
		return model.FormatJSON
	}
}

// Add stores a receiver, in place of any of its name. It is then told of every problem that is open.
func Add(tx *store.Tx, receiver *model.Receiver) error {
	if old := tx.OlderThan(model.AlertsSchema); old != nil {
		return model.Conflict.Errorf("node %s runs a release that would store the URL unencrypted; upgrade or forget it first", old.Name)
	}
	if tx.Receiver(receiver.Name) == nil && len(tx.Receivers()) >= maxReceivers {
		return model.Conflict.Errorf("the cluster has %d receivers, which is the most; remove one first", maxReceivers)
	}
	tx.PutAsked(receiver)
	sweep(tx)
	return nil
}

// Remove deletes a receiver.
func Remove(tx *store.Tx, receiver *model.Receiver) {
	tx.Delete(receiver)
	sweep(tx)
}

// sweep deletes the records about receivers that are gone.
func sweep(tx *store.Tx) {
	exists := map[model.ReceiverID]bool{}
	for _, receiver := range tx.Receivers() {
		exists[receiver.ID] = true
	}
	for _, alert := range tx.Alerts() {
		if !exists[alert.Receiver] {
			tx.Delete(alert)
		}
	}
	for _, failure := range tx.DeliveryFailures() {
		if !exists[failure.Receiver] {
			tx.Delete(failure)
		}
	}
}
