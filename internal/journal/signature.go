package journal

// Signature sums up a write, to tell whether a later one is its retry.
// That of a partial update lists the columns and their values.
type Signature string

const (
	// WholeRow is a create, or an update of all columns.
	WholeRow Signature = "whole row"
	// Deletion is a soft or a hard delete.
	Deletion Signature = "deletion"
	// Overwritten takes the place of a write after [Entry.Overwrite].
	Overwritten Signature = "overwritten"
)

// Repeats reports whether this write stores all that the earlier one would have.
func (s Signature) Repeats(earlier Signature) bool {
	if earlier == Overwritten {
		return false
	}
	return s == earlier || s == WholeRow && earlier != Deletion
}
