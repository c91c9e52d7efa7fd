// Package pluginv1 is generated from plugin.proto by "make proto".
package pluginv1
