//! The OpenAPI document, built from the same table as the routes, so that they cannot differ.

use axum::http::Method;
use hexrank_protocol::openapi::for_other_languages;
use hexrank_protocol::{
    AreaSummary, AuditEntry, Counter, CourierInFence, Event, FenceSummary, Fleet, Hold, Job, Lease,
    Located, Offer, Tag,
};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::guard::OPEN_ROUTES;
use super::problem::Problem;

#[derive(Default)]
pub struct Document {
    paths: Map<String, Value>,
    schemas: Map<String, Value>,
}

/// One route, with its schemas as JSON.
pub struct Description<'a> {
    /// The name of the function that a generated client has for it.
    pub operation_id: &'a str,
    pub method: &'a Method,
    pub path: &'a str,
    pub path_field: Option<&'a str>,
    pub query: Option<Value>,
    pub body: Option<Value>,
    pub reply: Value,
}

impl Document {
    /// Returns the schema of `T`, and adds the schemas that it refers to to the document.
    pub fn schema<T: ToSchema>(&mut self) -> Value {
        let mut referred = Vec::new();
        T::schemas(&mut referred);
        self.schemas.extend(referred.into_iter().map(|(name, schema)| (name, json!(schema))));
        json!(T::schema())
    }

    /// Returns a reference to `T`, so that a generated client has one type for it in all replies.
    pub fn reply<T: ToSchema>(&mut self) -> Value {
        // Pages of any kind of item have the same name.
        if T::name() == "Page" {
            return self.schema::<T>();
        }
        self.define::<T>();
        json!({ "$ref": format!("#/components/schemas/{}", T::name()) })
    }

    pub fn add(
        &mut self,
        Description { operation_id, method, path, path_field, mut query, mut body, reply }: Description<'_>,
    ) {
        let summary = body
            .iter()
            .chain(&query)
            .find_map(|schema| schema["description"].as_str()?.split("\n\n").next());
        let mut operation = json!({
            "operationId": operation_id,
            "summary": summary.unwrap_or_default().replace('\n', " "),
            "responses": {
                "200": { "description": "Done", "content": { "application/json": { "schema": reply } } },
                "default": {
                    "description": "Not done",
                    "content": { "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } },
                },
            },
        });

        let mut parameters = Vec::new();
        if let Some((field, name)) = path_field.zip(path.split(['{', '}']).nth(1)) {
            let schema =
                body.iter_mut().chain(&mut query).find_map(|schema| take_field(schema, field));
            let schema = schema.unwrap_or(json!({ "type": "string" }));
            parameters
                .push(json!({ "name": name, "in": "path", "required": true, "schema": schema }));
        }
        parameters.extend(query.iter().flat_map(query_parameters));
        if let Some(body) = body {
            parameters.push(header("Idempotency-Key"));
            if method == Method::DELETE {
                parameters.extend(query_parameters(&body));
            } else {
                let is_required =
                    required(&body).next().is_some() || body.get("properties").is_none();
                operation["requestBody"] = json!({ "required": is_required, "content": { "application/json": { "schema": body } } });
            }
        }
        parameters.push(header("Hexrank-Fleet"));
        operation["parameters"] = parameters.into();
        self.paths.entry(path).or_insert(json!({}))[method.as_str().to_lowercase()] = operation;
    }

    fn define<T: ToSchema>(&mut self) {
        let schema = self.schema::<T>();
        self.schemas.insert(T::name().into_owned(), schema);
    }

    /// Adds a route of server-sent events, with `Q` as its query.
    pub fn add_stream<Q: ToSchema>(&mut self, operation_id: &str, path: &str) {
        let (query, reply) = (Some(self.schema::<Q>()), Value::Null);
        self.add(Description {
            operation_id,
            method: &Method::GET,
            path,
            path_field: Some("id"),
            query,
            body: None,
            reply,
        });
        self.paths[path]["get"]["responses"]["200"]["content"] = json!({ "text/event-stream": {} });
    }

    pub fn add_plain(&mut self, operation_id: &str, path: &str, summary: &str) {
        let mut operation = json!({ "operationId": operation_id, "summary": summary, "responses": { "200": { "description": summary } } });
        if OPEN_ROUTES.contains(&path) {
            operation["security"] = json!([]);
        }
        self.paths.insert(path.to_owned(), json!({ "get": operation }));
    }

    pub fn finish(mut self) -> String {
        self.define::<Problem>();
        // A page refers to its items' schema without bringing it along.
        self.define::<Located>();
        self.define::<AreaSummary>();
        self.define::<Offer>();
        self.define::<Job>();
        self.define::<Counter>();
        self.define::<Hold>();
        self.define::<Lease>();
        self.define::<Event>();
        self.define::<Fleet>();
        self.define::<AuditEntry>();
        self.define::<Tag>();
        self.define::<FenceSummary>();
        self.define::<CourierInFence>();
        // In JSON an event's token stands inside its actor.
        for actor in self.schemas["Actor"]["oneOf"].as_array_mut().into_iter().flatten() {
            let description = "In an event, the name of the token behind it";
            actor["properties"]["token"] = json!({ "type": "string", "description": description });
        }
        // Generators cannot add fields to a choice of objects, so each of the objects gets the field.
        let detail =
            self.schemas["ExplainedPingResult"]["allOf"][1]["properties"]["detail"].clone();
        let mut results = self.schemas["PingResult"].clone();
        for result in results["oneOf"].as_array_mut().into_iter().flatten() {
            result["properties"]["detail"] = detail.clone();
        }
        self.schemas["ExplainedPingResult"] = results;
        let info = json!({ "title": "hexrank state server", "version": env!("CARGO_PKG_VERSION") });
        let token = json!({ "type": "http", "scheme": "bearer", "description": "If the server has tokens" });
        let components = json!({ "schemas": self.schemas, "securitySchemes": { "token": token } });
        let security = json!([{ "token": [] }, {}]);
        let mut document = json!({ "openapi": "3.1.0", "info": info, "paths": self.paths, "components": components, "security": security });
        for_other_languages(&mut document);
        document.to_string()
    }
}

fn header(name: &str) -> Value {
    json!({ "name": name, "in": "header", "schema": { "type": "string" } })
}

fn query_parameters(fields: &Value) -> impl Iterator<Item = Value> {
    fields["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let required = required(fields).any(|field| field == name);
        json!({ "name": name, "in": "query", "required": required, "schema": schema })
    })
}

fn required(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["required"].as_array().into_iter().flatten()
}

fn take_field(schema: &mut Value, field: &str) -> Option<Value> {
    schema.get_mut("required")?.as_array_mut()?.retain(|name| name != field);
    schema["properties"].as_object_mut()?.remove(field)
}
