package journal

import (
	"context"
	"errors"
)

// PluginName is the plugin's name in a gorm.DB.
const PluginName = "gormbox"

// PluginRead is the context in which the plugin reads an entity's fields. A recorder's checks let it pass at no cost.
var PluginRead = context.WithValue(context.Background(), pluginReadKey{}, true)

type pluginReadKey struct{}

// The plugin exports these errors. A recorder's own checks return them too.
var (
	// ErrNotRegistered reports a gorm.DB that does not use the plugin.
	ErrNotRegistered = errors.New("gormbox: the plugin is not registered; call db.Use(gormplugin.New(gormplugin.Config{}))")
	// ErrAmbiguous reports a write of which GORM cannot tell which entities it stored.
	ErrAmbiguous = errors.New("gormbox: cannot tell which entities are written")
)
