// Package outbox is what an application writes against. It depends on no database and no broker.
//
// An entity embeds a [Recorder] and records each [Event] that happens to it. The gormplugin package
// stores those events in the transaction that saves the entity. A forwarder, from the watermilladapter package,
// then reads them from the [Store] and publishes them: at least once, and in order per [Key].
package outbox
