package testenv

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
)

// The login of a [Server.SecureURL]. The slash shows whether a client unescapes it.
const password, secureLogin = "hunter/2", "app:hunter%2F2@"

// identity returns a key and its self-signed certificate for 127.0.0.1, as PEM. They are those of net/http's tests.
func identity() string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey) // It is an RSA key.
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// TrustingServers runs tests with the brokers' certificate as a root. Go reads its roots once, so call it from TestMain.
func TrustingServers(tests func() int) int {
	file, err := os.CreateTemp("", "gormbox-roots-")
	if err != nil {
		panic(err)
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(identity())
	err = errors.Join(err, file.Close(), os.Setenv("SSL_CERT_FILE", file.Name()))
	if err != nil {
		panic(err)
	}
	return tests()
}
