package view

import (
	"fmt"

	"caravan/cmd/agent/internal/screen"
	"caravan/model"
)

// Progress returns the end of a sentence that says how far a transfer has come. The transfer may be nil.
func Progress(transfer *model.Transfer) string {
	switch {
	case transfer == nil:
		return ""
	case transfer.Final:
		return " (the work stops, and the last changes follow)"
	default:
		return fmt.Sprintf(" (%s of %s)", screen.Bytes(transfer.Bytes), screen.Bytes(transfer.Total))
	}
}
