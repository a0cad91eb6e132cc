package model

import "time"

// AlertsSchema is the first that posts alerts, and that encrypts receivers and lost writes at rest.
const AlertsSchema Schema = 1

// AlertFormat says in what form a receiver takes its messages.
type AlertFormat string

// The formats.
const (
	FormatJSON         AlertFormat = "json"
	FormatSlack        AlertFormat = "slack"
	FormatDiscord      AlertFormat = "discord"
	FormatNtfy         AlertFormat = "ntfy"
	FormatAlertmanager AlertFormat = "alertmanager"
	// FormatHeartbeat is told of no problem. It is called at intervals, so that it notices when the calls stop.
	FormatHeartbeat AlertFormat = "heartbeat"
)

// ReceiverID is new each time that a receiver is added, so that one with a reused name is told everything afresh.
type ReceiverID string

// Receiver is a URL to which problems are posted. Any node may write it. It is encrypted at rest.
type Receiver struct {
	Stamp

	Name   string
	ID     ReceiverID
	URL    string
	Format AlertFormat
}

// Alert says that a receiver has been told of a problem, and not yet of its end. The node that told it writes the
// record, from which another node knows not to tell it again.
type Alert struct {
	Stamp

	Receiver ReceiverID
	Problem  Problem
}

// DeliveryFailure says that the latest attempts to post to a receiver have failed. The node that tried writes it.
type DeliveryFailure struct {
	Stamp

	Receiver ReceiverID
	Reason   string
	Since    time.Time
}
