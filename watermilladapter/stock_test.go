package watermilladapter

import (
	"reflect"
	"strings"
	"testing"
)

// These modules are too large to test with. Their publishers are known by their paths alone.
func TestOtherOfficialPublishersAreRefused(t *testing.T) {
	for path, setting := range map[string]string{
		"-aws/sns":                        "MessageGroupId",
		"-aws/sqs":                        "MessageGroupId",
		"-googlecloud/v2/pkg/googlecloud": "EnableMessageOrdering",
		"-bolt/pkg/bolt":                  "subscriptions",
		"-firestore/pkg/firestore":        "subscriptions",
		"-io/pkg/io":                      "writer",
		"-sqlite/wmsqlitezombiezen":       "check that",
	} {
		h := judgeStock(watermillModules+path, reflect.Value{})
		if !strings.Contains(h.repair, setting) || !strings.Contains(h.repair, "TrustPublisher") {
			t.Errorf("%s: %+v", path, h)
		}
	}
	if h := judgeStock(watermillModules+"/message", reflect.Value{}); h != (hazard{}) {
		t.Errorf("a decorator: %+v", h)
	}
}
