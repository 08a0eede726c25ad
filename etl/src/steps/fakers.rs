//! Fake values that look like real ones, under the names that Java Faker gives them. Internet
//! addresses use the domain `.example`, which is reserved.

use fastrand::Rng;

pub type Faker = fn(&mut Rng) -> String;

const FIRST_NAMES: &str = "Ada Ali Amara Ben Carla Chen Dev Elena Emil Farah Grace Hugo Ines Ivan \
    Jonas Kai Lena Luis Maya Mei Nils Nora Omar Priya Rosa Sam Sofia Tariq Una Victor Yuki Zoe";
const LAST_NAMES: &str = "Adams Bauer Berg Costa Diaz Evans Fischer Garcia Haddad Ito Jensen Khan \
    Kim Larsen Lopez Meyer Moreau Novak Okafor Patel Quinn Rossi Sato Silva Turner Wang Weber Young";
const CITIES: &str = "Accra Austin Bergen Cairo Dublin Hanoi Kyoto Lagos Lima Lyon Madrid Oslo \
    Perth Porto Pune Quito Seoul Toronto Turin Vienna";
const COUNTRIES: &str = "Brazil Canada Chile Egypt France Ghana India Italy Japan Kenya Mexico \
    Norway Peru Poland Spain Vietnam";
const ADJECTIVES: &str = "Bright Distant Gentle Golden Hidden Last Little Lost Northern Quiet \
    Rustic Silent Sleek Steady Swift Wild";
const NOUNS: &str = "Bridge Chair Clock Field Garden Harbor Lamp Meadow Mill Mirror Orchard River \
    Stone Table Tower Valley";
const DEPARTMENTS: &str = "Books Clothing Electronics Games Garden Grocery Music Sports Tools Toys";
const COLORS: &str = "black blue green grey orange purple red teal white yellow";

fn one_of(words: &'static str, random: &mut Rng) -> &'static str {
    let words: Vec<_> = words.split(' ').collect();
    words[random.usize(..words.len())]
}

fn two_of(first: &'static str, between: &str, second: &'static str, random: &mut Rng) -> String {
    [one_of(first, random), one_of(second, random)].join(between)
}

pub fn letters(random: &mut Rng) -> String {
    (0..random.usize(5..12))
        .map(|_| random.lowercase())
        .collect()
}

fn user_name(random: &mut Rng) -> String {
    two_of(FIRST_NAMES, ".", LAST_NAMES, random).to_lowercase()
}

fn domain(random: &mut Rng) -> String {
    two_of(ADJECTIVES, "-", NOUNS, random).to_lowercase() + ".example"
}

pub fn named(name: &str) -> Option<Faker> {
    Some(match name.to_lowercase().as_str() {
        "name.fullname" | "name.name" | "book.author" => {
            |it| two_of(FIRST_NAMES, " ", LAST_NAMES, it)
        }
        "name.firstname" => |it| one_of(FIRST_NAMES, it).into(),
        "name.lastname" => |it| one_of(LAST_NAMES, it).into(),
        "name.username" => user_name,
        "address.city" | "address.cityname" => |it| one_of(CITIES, it).into(),
        "address.country" => |it| one_of(COUNTRIES, it).into(),
        "address.zipcode" => |it| format!("{:05}", it.u32(..100_000)),
        "address.streetaddress" => |it| format!("{} {} Street", it.u32(1..999), one_of(NOUNS, it)),
        "internet.url" => |it| format!("www.{}", domain(it)),
        "internet.domainname" => domain,
        "internet.emailaddress" => |it| format!("{}@{}", user_name(it), domain(it)),
        "internet.uuid" => |it| {
            let bytes = it.u128(..).to_le_bytes();
            uuid::Builder::from_random_bytes(bytes)
                .into_uuid()
                .to_string()
        },
        "phonenumber.phonenumber" | "phonenumber.cellphone" => {
            |it| format!("{}-555-01{:02}", it.u32(201..990), it.u32(..100))
        }
        "book.title" => |it| format!("The {}", two_of(ADJECTIVES, " ", NOUNS, it)),
        "company.name" | "book.publisher" => |it| two_of(LAST_NAMES, " and ", LAST_NAMES, it),
        "commerce.productname" => |it| two_of(ADJECTIVES, " ", NOUNS, it),
        "commerce.department" => |it| one_of(DEPARTMENTS, it).into(),
        "commerce.color" | "color.name" => |it| one_of(COLORS, it).into(),
        "commerce.price" => |it| format!("{}.{:02}", it.u32(..100), it.u32(..100)),
        "number.digit" | "number.randomdigit" => |it| it.u32(..10).to_string(),
        "number.randomnumber" => |it| it.u32(..1_000_000_000).to_string(),
        "bool.bool" => |it| it.bool().to_string(),
        "lorem.word" => letters,
        _ => return None,
    })
}
