// Package model holds Caravan's vocabulary: jobs, allocs and nodes as plain values.
//
// A value that has been shared is never changed. To alter one, copy the struct, replace the fields that
// differ (slices and maps whole), and share the copy. Values are stored and sent by field name, so
// renaming or retyping an exported field changes the format on disk and on the wire.
package model
