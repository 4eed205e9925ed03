openapi: 3.1.0
servers: [{ url: "https://{a}.example/v1", variables: { a: { default: eu } } }]
paths:
  /a: { $ref: "#/paths/~1b~1{c+}" }
  /b/{c+}:
    servers: [{ url: /v1/admin }]
    post:
      tags: [a]
      parameters: [{ name: body, in: header, content: { application/json: { schema: { $ref: "#cat" } } } }]
      requestBody:
        content:
          multipart/form-data:
            schema: { oneOf: [{ $ref: "#/s/0" }, { properties: { f: { items: { format: binary } } } }] }
            encoding: { f: { contentType: image/png } }
s:
  - oneOf: [{ $ref: "#cat" }, { $ref: "https://s.example/dog", nullable: true }]
    discriminator: { propertyName: kind, mapping: { cat: "#cat" } }
  - $anchor: cat
    allOf: [{ $ref: "#/s/0" }, { properties: { $ref: { const: { $ref: a } }, p: { $ref: "#/s/0" } } }]
  - $id: https://s.example/dog
    if: { required: [a] }
    then: { not: { $ref: "#" } }
    patternProperties: { "^a": false }
    dependentRequired: { a: [b] }
    prefixItems: [true]
