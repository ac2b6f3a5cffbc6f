package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// preamble has the imports and the variables that the manual takes for granted.
const preamble = `package manual

import (
	"context"
	"database/sql"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	stockkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	stocknats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	goredis "github.com/redis/go-redis/v9"
	"gorm.io/gorm"
%s)

var (
	ctx context.Context; db *gorm.DB; sqlDB *sql.DB; sqlTx *sql.Tx; t *testing.T; err error
	store *dialects.Store; order *Order; url, password string; mux *http.ServeMux; logger watermill.LoggerAdapter
	publisher message.Publisher; subscriber message.Subscriber; router *message.Router; msg *message.Message
	charge func(cents int) error
)
`

var ownPackages = []string{
	"dialects", "dialects/postgres", "gormplugin", "outbox", "outbox/dashboard", "outbox/outboxtest", "outbox/protobuf", "outbox/telemetry", "watermilladapter",
	"watermilladapter/broker", "watermilladapter/inbox", "watermilladapter/kafka", "watermilladapter/local",
	"watermilladapter/nats", "watermilladapter/rabbitmq", "watermilladapter/redis",
}

var (
	goBlock     = regexp.MustCompile("(?s)```go\n(.*?)```")
	declaration = regexp.MustCompile(`^(//.*\n)*(type|func) `)
	link        = regexp.MustCompile(`\]\(([^)#:,]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
	// An excerpt need not use all that it declares.
	harmless = regexp.MustCompile(`(?m)^(#.*|.*(declared and not used|imported( as \w+)? and not used).*)\n`)
)

func pagesIn(t *testing.T, dir string) []string {
	pages, err := filepath.Glob(dir + "/docs/*.md")
	require.NoError(t, err)
	return append(pages, dir+"/README.md", dir+"/CHANGELOG.md")
}

func repositoryRoot(t *testing.T) string {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	return root
}

func TestTheManualsLinksHold(t *testing.T) {
	for _, page := range pagesIn(t, repositoryRoot(t)) {
		content, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(string(content), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if anchor != "" {
				require.Contains(t, anchorsOf(t, target), anchor, "%s links to %s", page, target)
			}
		}
	}
}

func anchorsOf(t *testing.T, page string) (anchors []string) {
	content, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, match := range heading.FindAllStringSubmatch(string(content), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheManualCompiles(t *testing.T) { compile(t, pagesIn(t, repositoryRoot(t))) }

func TestTheLastReleasesManualCompiles(t *testing.T) { compile(t, pagesIn(t, checkOutLastRelease(t))) }

// compile builds the Go code of some pages against today's packages.
func compile(t *testing.T, pages []string) {
	root := repositoryRoot(t)
	var imports, code strings.Builder
	for _, name := range ownPackages {
		fmt.Fprintf(&imports, "\t\"github.com/gormbox/gormbox/%s\"\n", name)
	}
	fmt.Fprintf(&code, preamble, &imports)
	for _, page := range pages {
		content, err := os.ReadFile(page)
		require.NoError(t, err)
		text := string(content)
		for _, block := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			excerpt := fmt.Sprintf("\n//line %s:%d\n%s", page, 1+strings.Count(text[:block[2]], "\n"), text[block[2]:block[3]])
			if !declaration.MatchString(text[block[2]:]) {
				excerpt = "\nfunc _() {" + excerpt + "}\n"
			}
			code.WriteString(excerpt)
		}
	}
	require.Contains(t, code.String(), "NewForwarder")

	source, overlay := filepath.Join(t.TempDir(), "manual.go"), filepath.Join(t.TempDir(), "overlay.json")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {root + "/tests/release/manual/manual.go": source}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(source, []byte(code.String()), 0o644))
	require.NoError(t, os.WriteFile(overlay, replacements, 0o644))
	// Listing downloads any missing module, which the build would report among the compiler's errors.
	listed, err := exec.Command("go", "list", "-deps", "-overlay", overlay, "./manual").CombinedOutput()
	require.NoError(t, err, "%s", listed)
	output, _ := exec.Command("go", "build", "-gcflags=-e", "-overlay", overlay, "./manual").CombinedOutput() // The output tells.
	require.Contains(t, string(output), "and not used", "the compiler has run")
	require.Empty(t, harmless.ReplaceAllString(string(output), ""))
}
