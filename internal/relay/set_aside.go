package relay

// An event that is set aside because of its topic is held with no attempts.
// Its last error is one of these reasons.
const (
	TopicFails  = "not tried yet: its topic is failing"
	TopicIsSlow = "not tried yet: its topic is slow"
)
