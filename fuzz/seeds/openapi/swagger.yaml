swagger: 2.0
host: a.example
basePath: /v1
schemes: [http, https]
consumes: [application/xml]
produces: [application/json]
x-text: &text { type: string, pattern: "^[a-z]+$", enum: [on, 1.0] }
paths:
  /pets/{id}?comp=list&q={q}#1:
    parameters: [{ name: id, in: path, <<: *text }]
    put:
      operationId: a
      parameters:
        - { name: id, in: query, type: array, items: *text, collectionFormat: pipes }
        - { name: file, in: formData, type: file, required: true }
    post:
      operationId: a
      parameters: [{ in: body, schema: { $ref: "#/definitions/Pet" } }]
definitions:
  Pet:
    discriminator: kind
    required: [id]
    properties:
      id: { readOnly: true }
      age: { type: integer, minimum: 0x1, exclusiveMinimum: true, x-nullable: true }
      friend: { $ref: "other#/definitions/Pet" }
