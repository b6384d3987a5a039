import uuid

from playwright.sync_api import expect


def subscriber_urls(gateway, path):
    return sorted(each["url"] for each in gateway.call("GET", path)["subscribers"])


def test_an_order_key_means_ordered(visitor, gateway, receiver):
    path = f"/subscribers/{gateway.pipeline(receiver.endpoint())['subscribers'][0]['id']}"
    visitor.open(path)
    visitor.unfold()
    visitor.field("Order key").fill("customer.id")
    expect(visitor.field("Deliver in order")).to_be_checked()
    visitor.press("Save settings")
    visitor.sees("Settings saved.")
    assert gateway.call("GET", path)["ordered"]
    visitor.field("Deliver in order").uncheck()
    expect(visitor.field("Order key")).to_have_value("")


def test_a_taken_name_is_asked_about_and_then_told_apart(visitor, gateway, receiver):
    first, second = gateway.pipeline(receiver.endpoint()), gateway.pipeline(receiver.endpoint())
    visitor.open("/pipelines/new")
    visitor.field("Name").fill(f" {first['name'].upper()}")
    visitor.press("Create pipeline")
    visitor.sees("Another pipeline is already named")
    visitor.press("Cancel")
    expect(visitor.page.locator("form[aria-busy]")).to_have_count(0)
    assert gateway.call("GET", "/pipelines?limit=1")[0]["id"] == second["id"]

    visitor.field("Name").clear()
    visitor.go(f"/pipelines/{second['id']}/edit")
    visitor.field("Name").fill(first["name"])
    visitor.press("Save settings")
    visitor.press("Use it anyway")
    visitor.sees("Settings saved.")
    labels = [f"{first['name']} (…{each['id'][-6:]})" for each in (first, second)]
    gateway.send(first)
    gateway.send(second)
    for path in ("/pipelines", "/subscribers", "/jobs"):
        visitor.go(path)
        visitor.sees(*labels)
    expect(visitor.page.locator("tbody")).to_contain_text(labels[0])


def test_urls_are_understood_with_any_separator(visitor, gateway, receiver):
    a, b, c, d, e, f = urls = [f"{receiver.url}/{name}" for name in ("a", "b", "c?ids=1,2;3", "d", "e", "f")]
    visitor.open("/pipelines/new")
    visitor.field("Name").fill(uuid.uuid4().hex)
    visitor.field("Subscriber URLs").fill(f"{a},{b}; {c} {d} ,\n{a.replace('http', 'HTTP')};")
    visitor.press("Create pipeline")
    visitor.press("Add subscriber…")
    visitor.field("URL").fill(f"{e} and {f}")
    visitor.press("Add")
    visitor.sees("URL 2 must start with http://")
    visitor.field("URL").fill(f"{e}?token=1,{f}?token=2")
    visitor.press("Add")
    visitor.sees("A URL's query runs into another URL.")
    visitor.field("URL").fill(f"{e};{f}")
    visitor.press("Add")
    visitor.sees("Added 2 subscribers.")
    assert subscriber_urls(gateway, visitor.page.url.split("#")[1]) == urls


def test_a_new_pipeline_gets_no_destination_twice(visitor, gateway, receiver):
    url, broker_url = receiver.endpoint().url, f"amqp://127.0.0.1:{receiver.port}/shop"
    visitor.open("/pipelines/new")
    visitor.field("Name").fill(uuid.uuid4().hex)
    visitor.field("Subscriber URLs").fill(url)
    for typed in (broker_url, url):
        visitor.press("Add a RabbitMQ")
        visitor.field("URL").last.fill(typed)
        visitor.field("Routing key").last.fill("orders")
    visitor.press("Create pipeline")
    visitor.sees("The URL must start with amqp://")
    visitor.field("URL").last.fill(broker_url)
    visitor.press("Create pipeline")
    visitor.sees("This RabbitMQ is given twice")
    visitor.field("Routing key").last.fill("refunds")
    visitor.press("Create pipeline")
    visitor.sees("Pipeline created.")
    assert subscriber_urls(gateway, visitor.page.url.split("#")[1]) == [broker_url, broker_url, url]


def test_urls_that_were_not_added_stay_in_the_field(visitor, gateway, receiver):
    path, good, bad = f"/pipelines/{gateway.pipeline()['id']}", f"{receiver.url}/a", "http://"
    visitor.expected_failures.append("400")
    visitor.open(path)
    visitor.press("Add subscriber…")
    visitor.field("URL").fill(f"{good}, {bad}")
    visitor.press("Add")
    visitor.sees("Added 1 subscriber. The URLs that are left were not")
    expect(visitor.field("URL")).to_have_value(bad)
    assert subscriber_urls(gateway, path) == [good]


def test_a_url_that_the_pipeline_has_is_asked_about(visitor, gateway, receiver):
    url = receiver.endpoint().url
    path = f"/pipelines/{gateway.pipeline(url)['id']}"
    visitor.open(path)
    visitor.press("Add subscriber…")
    visitor.field("URL").fill(url)
    visitor.field("Name").fill("Again")
    visitor.press("Add")
    visitor.field("Deliver to this URL twice?").get_by_role("button", name="Cancel").click()
    expect(visitor.page.locator("form[aria-busy]")).to_have_count(0)
    assert subscriber_urls(gateway, path) == [url]
    visitor.press("Add")
    visitor.press("Use it anyway")
    visitor.sees("Added 1 subscriber.", f"Again {receiver.url}")
    assert subscriber_urls(gateway, path) == [url, url]
