package projectfile

import "encoding/json"

// SchemaFile is the name under which a project keeps the result of [Schema].
const SchemaFile = "stoke.schema.json"

type object = map[string]any

// Schema returns a JSON Schema of a project's file, for editors. keys lists the keys that a function may have.
func Schema(keys []Key) []byte {
	label := object{"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"}
	namedMap := func(description string, value object) object {
		return object{"description": description, "type": "object", "propertyNames": label, "additionalProperties": value}
	}
	withDescription := func(description string) object { return object{"description": description, "allOf": []object{label}} }

	function := closedObject(functionProperties(keys, false), "path")
	override := closedObject(functionProperties(keys, true))
	stage := closedObject(object{
		"namespace": withDescription("The namespace to deploy to. The default is the stage's name."),
		"host":      object{"description": "The host of the stage's routes. With a host, paths do not begin with the namespace.", "type": "string"},
		"functions": namedMap("The settings that differ in this stage, by function. A key with no value removes a setting.", override),
	})
	stage["type"] = []string{"object", "null"}
	root := closedObject(object{
		"name":      withDescription("The project's name."),
		"functions": namedMap("The project's functions, by name.", function),
		"stages":    namedMap("The places that the project is deployed to, by name.", stage),
	}, "name", "functions")
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = "Stoke project"

	encoded, _ := json.MarshalIndent(root, "", "  ") // The schema holds only maps, lists and texts.
	return append(encoded, '\n')
}

// closedObject returns the schema of an object that has only some properties, and any extensions.
func closedObject(properties object, required ...string) object {
	schema := object{
		"type":                 "object",
		"properties":           properties,
		"patternProperties":    object{"^" + extensionPrefix: true},
		"additionalProperties": false,
	}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func functionProperties(keys []Key, mayBeNull bool) object {
	types := func(names ...string) []string {
		if mayBeNull {
			return append(names, "null")
		}
		return names
	}
	properties := object{}
	for _, key := range keys {
		property := object{"description": key.Description}
		switch key.Type {
		case Text:
			property["type"] = types("string", "integer") // YAML reads the duration 0 as a number.
		case Number:
			property["type"] = types("integer")
		case Switch:
			property["type"] = types("boolean")
		case List:
			property["type"] = types("array", "string", "integer")
			property["items"] = object{"type": []string{"string", "integer"}}
		case Map:
			property["type"] = types("object")
			property["additionalProperties"] = object{"type": types("string", "number", "boolean")}
		}
		properties[key.Name] = property
	}
	return properties
}
