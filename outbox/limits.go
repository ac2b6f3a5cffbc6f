package outbox

// Limits bounds the size of a message, in bytes. Zero fields take the defaults.
type Limits struct {
	// Payload defaults to 8 MiB.
	Payload int
	// Key bounds the aggregate ID. It defaults to 512, the most that the tables hold.
	Key int
	// Metadata bounds all names and values together. It defaults to 64 KiB.
	Metadata int
}
