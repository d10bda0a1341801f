from tests.packed import workbook


def test_one_workbook_serves_as_all_the_files_of_a_bakeoff(visitor, shop, tmp_path):
    book = tmp_path / "book.xlsx"
    sheets = {"outcomes": shop.outcomes(), "new": shop.scores(3), "old": shop.scores(0.5)}
    book.write_bytes(workbook(sheets))
    zones = {"labels": "outcomes", "model": "new", "comparator": "old"}

    def drop():
        for zone in zones:
            visitor.page.locator(f"[name={zone}]").set_input_files(book)
        visitor.press("Upload and preview")

    visitor.sign_in()
    visitor.page.locator("a[href$='bakeoffs/new']").first.click()
    drop()
    visitor.sees("It has 3 sheets")
    visitor.look("which-sheet")
    for zone, sheet in zones.items():
        visitor.page.locator(f"[name={zone}-part][value='book.xlsx/{sheet}']").check()
    drop()
    visitor.sees("book.xlsx#old")
