// Package journal is the inside of a recorder: an entity's list of events, and the state of each.
// The outbox package fills it, and the GORM plugin moves its entries through these states:
//
//	                 Stage                Commit
//	Recorded ---------------------> Staged ------> Committed
//	   |                             ^  |
//	   | Miss,                 Stage |  | RollBack,
//	   | Overwrite                   |  v Overwrite
//	   +--------------------------> Undone
//
//	Recorded, Staged, Undone ------> Dropped
//	                          Drop
//
// The methods of [Entry] with those names are the only way to change a state.
//
// An entry can stay Staged after its transaction is over, because the plugin does not see every end: see
// [Transaction]. The next write may then stage it again, in another transaction.
//
// The type parameter M is always outbox.Message, which this package cannot import.
package journal
