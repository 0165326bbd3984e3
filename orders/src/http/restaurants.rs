//! The routes that find and manage restaurants.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{JsonBody, OperatorOnly, PathParam, QueryParams};
use super::views::JSON;
use crate::auth::{Caller, Role};
use crate::catalog::{Catalog, Listing, Menu};
use crate::error::{Failure, Result, require, require_text};
use crate::model::{Dish, Restaurant, RestaurantRecord, check_menu};
use crate::ordering::{Admission, Quote};
use crate::support::geo::Place;

const NOT_FOUND: Failure = Failure::NotFound("restaurant");

struct Parts {
    catalog: Arc<Catalog>,
    admission: Arc<Admission>,
}

pub fn routes(catalog: Arc<Catalog>, admission: Arc<Admission>) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(search))
        .routes(routes!(show_restaurant, put_restaurant, retire_restaurant))
        .routes(routes!(menu, put_menu))
        .routes(routes!(put_hours))
        .routes(routes!(set_closed))
        .routes(routes!(set_available))
        .with_state(Arc::new(Parts { catalog, admission }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Search {
    /// A few words of a name, a cuisine or a dish. Without any, every restaurant matches.
    q: Option<String>,
    /// The latitude of the address to deliver to.
    lat: f64,
    lng: f64,
    /// The length of a page. The default is 20, and the maximum is 100.
    limit: Option<u8>,
    /// To get the next page, give the `next` of the page before.
    after: Option<u16>,
}

#[derive(Serialize, ToSchema)]
struct Found<'a> {
    restaurants: Vec<Hit<'a>>,
    next: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Hit<'a> {
    restaurant_id: &'a str,
    name: &'a str,
    cuisine: Option<&'a str>,
    lat: f64,
    lng: f64,
    distance_m: u32,
    currency: &'a str,
    #[serde(flatten)]
    quote: Quote,
}

#[derive(Serialize, ToSchema)]
struct Details {
    restaurant_id: Id,
    #[serde(flatten)]
    restaurant: Restaurant,
    /// The restaurant has marked itself closed.
    closed: bool,
    /// The restaurant is serving now.
    open: bool,
    /// Where its hours are taken in a way that their author may not expect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<&'static str>,
    /// The quote for an address next door to the restaurant.
    #[serde(flatten)]
    quote: Quote,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Closed {
    closed: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Available {
    available: bool,
}

/// A menu as it is shown can be sent back, so it may have its restaurant's id and currency.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMenu {
    restaurant_id: Option<Id>,
    currency: Option<String>,
    menu: Vec<Dish>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewHours {
    /// The opening hours in OpenStreetMap's syntax. For a restaurant that never closes, give `24/7`.
    hours: String,
    /// The default is the time zone that the restaurant has.
    time_zone: Option<String>,
}

async fn details(admission: &Admission, listing: &Arc<Listing>) -> Json<Details> {
    let RestaurantRecord { restaurant_id, restaurant, is_closed, .. } = listing.record.clone();
    let quote = admission.browsing_quotes(&[(listing.clone(), 0.0)]).await[0];
    Json(Details {
        restaurant_id,
        restaurant,
        closed: is_closed,
        open: listing.is_open(Timestamp::now()),
        warnings: listing.hours.warnings.clone(),
        quote,
    })
}

/// Finds the restaurants that are serving now and reach an address, best match first and then nearest
#[utoipa::path(get, path = "/v1/restaurants", params(Search), responses((status = OK, body = Found)))]
async fn search(
    State(parts): State<Arc<Parts>>,
    _: Caller,
    QueryParams(search): QueryParams<Search>,
) -> Result<Response> {
    let (text, limit) = (search.q.unwrap_or_default(), usize::from(search.limit.unwrap_or(20)));
    require(text.len() <= 200, "q must be at most 200 bytes")?;
    require((1..=100).contains(&limit), "limit must be from 1 to 100")?;
    let (place, start) = (
        Place { lat: search.lat, lng: search.lng }.check()?,
        usize::from(search.after.unwrap_or(0)),
    );
    let found = parts.catalog.search(&text, place, start + limit + 1);
    let page = &found[start.min(found.len())..(start + limit).min(found.len())];
    let hits = page.iter().zip(parts.admission.browsing_quotes(page).await).map(
        |((listing, distance_m), quote)| {
            let Restaurant { name, cuisine, lat, lng, currency, .. } = &listing.record.restaurant;
            let (restaurant_id, distance_m) =
                (listing.record.restaurant_id.as_str(), distance_m.round() as u32);
            Hit {
                restaurant_id,
                name,
                cuisine: cuisine.as_deref(),
                lat: *lat,
                lng: *lng,
                distance_m,
                currency,
                quote,
            }
        },
    );
    let next = Some(start + limit).filter(|next| *next < found.len());
    // This is much quicker than `Json`, whose buffer starts small.
    let mut body = Vec::with_capacity(64 + 256 * page.len());
    serde_json::to_writer(&mut body, &Found { restaurants: hits.collect(), next })
        .expect("its keys are text");
    Ok(([JSON], body).into_response())
}

/// Shows a restaurant
#[utoipa::path(get, path = "/v1/restaurants/{id}", params(("id" = String, Path)), responses((status = OK, body = Details)))]
async fn show_restaurant(
    State(parts): State<Arc<Parts>>,
    _: Caller,
    PathParam(id): PathParam<Id>,
) -> Result<Json<Details>> {
    let listing = parts.catalog.listing(&id)?;
    Ok(details(&parts.admission, &listing).await)
}

/// Creates or replaces a restaurant, or brings a retired one back (operator)
#[utoipa::path(put, path = "/v1/restaurants/{id}", params(("id" = String, Path)), request_body = Restaurant, responses((status = OK, body = Details)))]
async fn put_restaurant(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<Id>,
    JsonBody(given): JsonBody<Restaurant>,
) -> Result<Json<Details>> {
    caller.require(&[Role::Operator])?;
    let restaurant = given.checked(&id)?;
    let replace = |before: Option<RestaurantRecord>| {
        let record = RestaurantRecord::replacing(before.as_ref(), id.clone(), restaurant.clone());
        Ok(RestaurantRecord { is_retired: false, ..record })
    };
    parts.catalog.edit(&id, replace).await?;
    Ok(details(&parts.admission, &parts.catalog.listing(&id)?).await)
}

/// Retires a restaurant, which then takes no more orders and finishes those that it has (operator)
#[utoipa::path(delete, path = "/v1/restaurants/{id}", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn retire_restaurant(
    State(parts): State<Arc<Parts>>,
    _: OperatorOnly,
    PathParam(id): PathParam<Id>,
) -> Result<StatusCode> {
    let retire = |before: Option<RestaurantRecord>| {
        Ok(RestaurantRecord { is_retired: true, ..before.ok_or(NOT_FOUND)? })
    };
    require_text("", id.as_str(), Id::MAX_LEN).map_err(|_| NOT_FOUND)?;
    parts.catalog.edit(&id, retire).await.map(|()| StatusCode::NO_CONTENT)
}

/// Replaces a restaurant's menu (that restaurant, operator)
#[utoipa::path(put, path = "/v1/restaurants/{id}/menu", params(("id" = String, Path)), request_body = NewMenu, responses((status = OK, body = Details)))]
async fn put_menu(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<Id>,
    JsonBody(body): JsonBody<NewMenu>,
) -> Result<Json<Details>> {
    let replace = |mut record: RestaurantRecord| {
        let Restaurant { currency, menu, .. } = &mut record.restaurant;
        require(
            body.restaurant_id.as_ref().is_none_or(|given| *given == id),
            "restaurant_id is not the one in the path",
        )?;
        require(
            body.currency.as_ref().is_none_or(|given| given.eq_ignore_ascii_case(currency)),
            "only an operator can change the currency, by replacing the restaurant",
        )?;
        check_menu(&body.menu)?;
        menu.clone_from(&body.menu);
        Ok(record)
    };
    edit_own(&parts, &caller, &id, replace).await
}

/// Replaces a restaurant's opening hours (that restaurant, operator)
#[utoipa::path(put, path = "/v1/restaurants/{id}/hours", params(("id" = String, Path)), request_body = NewHours, responses((status = OK, body = Details)))]
async fn put_hours(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<Id>,
    JsonBody(body): JsonBody<NewHours>,
) -> Result<Json<Details>> {
    let replace = |mut record: RestaurantRecord| {
        let restaurant = &mut record.restaurant;
        restaurant.hours = Some(body.hours.clone());
        restaurant.time_zone = body.time_zone.clone().or(restaurant.time_zone.take());
        restaurant.parse_hours().map(|_| record)
    };
    edit_own(&parts, &caller, &id, replace).await
}

/// Shows a menu, with an ETag
#[utoipa::path(get, path = "/v1/restaurants/{id}/menu", params(("id" = String, Path)), responses((status = OK, body = Menu), (status = NOT_MODIFIED)))]
async fn menu(
    State(parts): State<Arc<Parts>>,
    _: Caller,
    PathParam(id): PathParam<Id>,
    headers: HeaderMap,
) -> Result<Response> {
    let listing = parts.catalog.listing(&id)?;
    // A cache may keep the menu but must check it each time, since a dish that sells out should
    // show at once.
    let caching = [(header::ETAG, &*listing.menu_etag), (header::CACHE_CONTROL, "no-cache")];
    let mut known = headers
        .get_all(header::IF_NONE_MATCH)
        .iter()
        .flat_map(|value| value.to_str().unwrap_or_default().split(','));
    Ok(
        match known
            .any(|tag| [&*listing.menu_etag, "*"].contains(&tag.trim().trim_start_matches("W/")))
        {
            true => (StatusCode::NOT_MODIFIED, caching).into_response(),
            false => (caching, [JSON], listing.menu_json.clone()).into_response(),
        },
    )
}

/// Closes a restaurant whatever its hours, or lets them count again (that restaurant, operator)
#[utoipa::path(put, path = "/v1/restaurants/{id}/closed", params(("id" = String, Path)), request_body = Closed, responses((status = OK, body = Details)))]
async fn set_closed(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<Id>,
    JsonBody(body): JsonBody<Closed>,
) -> Result<Json<Details>> {
    edit_own(&parts, &caller, &id, |record| {
        Ok(RestaurantRecord { is_closed: body.closed, ..record })
    })
    .await
}

/// Marks a dish sold out, or available again (that restaurant, operator)
#[utoipa::path(put, path = "/v1/restaurants/{id}/menu/{item_id}/available", params(("id" = String, Path), ("item_id" = String, Path)), request_body = Available, responses((status = OK, body = Details)))]
async fn set_available(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam((id, item_id)): PathParam<(Id, Id)>,
    JsonBody(body): JsonBody<Available>,
) -> Result<Json<Details>> {
    let mark = |mut record: RestaurantRecord| {
        let dish = record.restaurant.menu.iter_mut().find(|dish| dish.item_id == item_id);
        dish.ok_or(Failure::NotFound("item"))?.available = body.available;
        Ok(record)
    };
    edit_own(&parts, &caller, &id, mark).await
}

async fn edit_own(
    parts: &Parts,
    caller: &Caller,
    id: &Id,
    edit: impl Fn(RestaurantRecord) -> Result<RestaurantRecord>,
) -> Result<Json<Details>> {
    if !caller.is(Role::Restaurant, id) {
        caller.require(&[Role::Operator])?;
    }
    require_text("", id.as_str(), Id::MAX_LEN).map_err(|_| NOT_FOUND)?;
    let edit = |before: Option<RestaurantRecord>| {
        edit(before.filter(|record| !record.is_retired).ok_or(NOT_FOUND)?)
    };
    parts.catalog.edit(id, edit).await?;
    Ok(details(&parts.admission, &parts.catalog.listing(id)?).await)
}
