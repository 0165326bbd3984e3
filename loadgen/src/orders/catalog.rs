//! Seeded restaurants, and what customers look for and order there.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::city::CITY_SIDE_M;
use crate::map::{Point, Random};

const RANGE_M: f64 = 5000.0;
const MENU_LEN: usize = 20;
const NAMES: [&str; 10] = [
    "Golden", "Little", "Corner", "Harbour", "Mission", "Sunset", "Royal", "Happy", "Urban", "Café",
];
const STYLES: [&str; 5] = ["Classic", "Spicy", "Smoked", "Vegan", "Crispy"];
const CUISINES: [(&str, [&str; 4]); 8] = [
    ("pizza", ["margherita", "calzone", "focaccia", "salad"]),
    ("sushi", ["maki", "nigiri", "tempura", "soup"]),
    ("burger", ["cheeseburger", "fries", "wings", "salad"]),
    ("thai", ["curry", "noodles", "satay", "soup"]),
    ("mexican", ["tacos", "burrito", "nachos", "quesadilla"]),
    ("indian", ["curry", "biryani", "samosa", "naan"]),
    ("chinese", ["dumplings", "noodles", "rice", "soup"]),
    ("greek", ["gyros", "falafel", "moussaka", "salad"]),
];

pub struct Catalog {
    pub restaurants: Vec<Restaurant>,
    random: Random,
}

pub struct Restaurant {
    pub id: String,
    pub record: Value,
    pub point: Point,
}

fn pick<T: Copy>(choices: &[T], random: &mut Random) -> T {
    *choices.choose(random).expect("no list is empty")
}

fn price_minor(item: usize) -> usize {
    500 + 50 * item
}

impl Catalog {
    pub fn new(restaurants: usize, seed: u64) -> Self {
        let mut random = Random::seed_from_u64(seed);
        let restaurants = (0..restaurants).map(|number| {
            let [east, north] = [(); 2].map(|()| random.random_range(0.0..CITY_SIDE_M));
            Restaurant::new("load_restaurant", number, Point::new(east, north), &mut random)
        });
        Self { restaurants: restaurants.collect(), random }
    }

    /// Picks a restaurant at random, and returns its number and a point that it delivers to.
    fn address(&mut self) -> (usize, Point) {
        let number = self.random.random_range(0..self.restaurants.len());
        (number, self.restaurants[number].point.scattered(RANGE_M * 0.9, &mut self.random))
    }

    pub fn somewhere(&mut self) -> Point {
        self.address().1
    }

    pub fn basket(&mut self) -> Value {
        let (number, dropoff) = self.address();
        self.restaurants[number].basket(dropoff, &mut self.random)
    }

    /// The path of a random search. A quarter each have no words, a cuisine, a dish, and a dish
    /// with two letters swapped.
    pub fn search_path(&mut self) -> String {
        let (place, random) = (self.somewhere().position(), &mut self.random);
        let (cuisine, dishes) = pick(&CUISINES, random);
        let dish = pick(&dishes, random);
        let words = match random.random_range(0..4) {
            0 => String::new(),
            1 => cuisine.to_owned(),
            2 => dish.to_owned(),
            _ => {
                let (mut letters, at) =
                    (Vec::from_iter(dish.chars()), random.random_range(1..dish.len()));
                letters.swap(at - 1, at);
                String::from_iter(letters)
            }
        };
        format!("/v1/restaurants?q={words}&lat={:.5}&lng={:.5}", place.lat, place.lng)
    }

    pub fn menu_path(&mut self) -> String {
        let number = self.address().0;
        format!("/v1/restaurants/{}/menu", self.restaurants[number].id)
    }
}

impl Restaurant {
    pub fn new(prefix: &str, number: usize, point: Point, random: &mut Random) -> Self {
        let (cuisine, dishes) = pick(&CUISINES, random);
        let menu = (0..MENU_LEN).map(|item| {
            let name = format!("{} {}", STYLES[item / dishes.len()], dishes[item % dishes.len()]);
            json!({ "item_id": format!("dish_{item}"), "name": name, "price_minor": price_minor(item) })
        });
        let record = json!({
            "name": format!("{} {cuisine} {number}", pick(&NAMES, random)),
            "cuisine": cuisine,
            "lat": point.position().lat,
            "lng": point.position().lng,
            "delivery_radius_m": RANGE_M,
            "currency": "USD",
            "hours": "24/7",
            "time_zone": "America/Los_Angeles",
            "menu": Vec::from_iter(menu),
        });
        Self { id: format!("{prefix}_{number}"), record, point }
    }

    pub fn basket(&self, dropoff: Point, random: &mut Random) -> Value {
        let items = [0, MENU_LEN / 2].map(|from| {
            let item = from + random.random_range(0..MENU_LEN / 2);
            json!({ "item_id": format!("dish_{item}"), "quantity": 1, "price_minor": price_minor(item) })
        });
        json!({
            "restaurant_id": self.id,
            "items": items,
            "dropoff": { "lat": dropoff.position().lat, "lng": dropoff.position().lng },
            "payment_method": "pm_card_visa",
        })
    }
}
