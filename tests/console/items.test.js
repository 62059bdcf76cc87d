import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { after, describe, test } from 'node:test'
import { suite } from './suite.js'
import { becomes, cells, column, press, sees } from './support.js'

const { server, open, finish } = await suite()
const stored = (key) => server.rest('GET', `/settee/item/body?collection=default._default.notes&key=${key}`)
const meta = (key) => JSON.parse(server.run(['get', 'notes', key, '--meta']))

describe('Items', () => {
  after(finish)
  server.run(['put', 'notes', 'large'], JSON.stringify('x'.repeat((19 << 20) - 2)))
  server.run(['query', 'INSERT INTO notes (KEY k, VALUE v) SELECT "n::" || TO_STRING(i) AS k, {"i": i} AS v FROM ARRAY_RANGE(100, 350) i'])

  test('keys are listed by prefix, in pages, and by size', async (t) => {
    const page = await open(t, 'items', { collection: 'notes' })
    const ends = async () => [(await column(page))[0], (await column(page)).at(-1)]
    await page.getByRole('searchbox').fill('n::')
    await becomes(ends, ['n::100', 'n::199'])
    await press(page, 'Next')
    await becomes(ends, ['n::200', 'n::299'])
    await press(page, 'Next')
    await becomes(ends, ['n::300', 'n::349'])
    await press(page, 'Previous')
    await becomes(ends, ['n::200', 'n::299'])
    await page.getByRole('searchbox').fill('')
    await press(page, 'Largest')
    await becomes(async () => (await cells(page))[0], ['large', '19 MiB', '95%'])
    await page.getByRole('link', { name: 'large' }).click()
    await sees(page, 'The first 64 KiB of 19 MiB')
  })

  test('an edit changes only what was typed', async (t) => {
    const body = '{"id": 18446744073709551615,\r\n "b":1.50, "1":"\\u00e9", "state":"old"}'
    server.run(['put', 'notes', 'exact', '--ttl', '10d'], body)
    server.run(['mutate', 'notes', 'exact', '--xattr', '--upsert', 'owner', '"ann"', '--preserve-expiry'])
    const before = meta('exact')
    const page = await open(t, 'items', { collection: 'notes', key: 'exact' })
    for (const text of [before.meta.cas, '18446744073709551615', '1.50', '"ann"']) await sees(page, text)
    await press(page, 'Edit')
    await page.getByLabel('Body').fill((await page.getByLabel('Body').inputValue()).replace('old', 'new'))
    await press(page, 'Save')
    await becomes(() => stored('exact'), body.replace('old', 'new'))
    const { meta: { flags, expiration, cas }, xattrs } = meta('exact')
    assert.deepEqual([flags, expiration, xattrs], [before.meta.flags, before.meta.expiration, { owner: 'ann' }])
    await sees(page, cas)
  })

  test('an edit does not overwrite another writer', async (t) => {
    server.run(['put', 'notes', 'shared', '{"by":"nobody"}'])
    const page = await open(t, 'items', { collection: 'notes', key: 'shared' })
    await press(page, 'Edit')
    await page.getByLabel('Body').fill('{"by":')
    await press(page, 'Save')
    await sees(page, 'This is not JSON')
    await page.getByLabel('Body').fill('{"by":"me"}')
    server.run(['put', 'notes', 'shared', '{"by":"them"}'])
    await press(page, 'Save')
    await sees(page, 'Someone else has changed this item')
    assert.equal(await stored('shared'), '{"by":"them"}')

    const asked = page.waitForEvent('dialog').then((dialog) => dialog.dismiss())
    await page.getByRole('link', { name: 'Query' }).click()
    await asked
    assert.equal(await page.getByLabel('Body').inputValue(), '{"by":"me"}')
    page.once('dialog', (dialog) => dialog.accept())
    await press(page, 'Load the latest')
    await sees(page, '"them"')
  })

  test('an item is created, given an xattr and an expiry, and deleted', async (t) => {
    const page = await open(t, 'items', { collection: 'notes' })
    page.on('dialog', (dialog) => dialog.accept())
    await press(page, 'New item')
    await page.getByLabel('Key', { exact: true }).fill('large')
    await press(page, 'Save')
    await page.getByRole('alert').waitFor()
    await page.getByLabel('Key', { exact: true }).fill('fresh')
    await press(page, 'Save')
    await press(page, 'Add')
    await page.getByLabel('Name').fill('audit')
    await page.getByLabel('Xattr value').fill('{"seen":true}')
    await press(page, 'Save')
    await page.getByRole('heading', { name: 'audit' }).waitFor()
    await press(page, 'Change the expiry')
    await page.getByLabel('Expiry, in UTC').fill('2090-01-02T03:04:05')
    await press(page, 'Set')
    await sees(page, '2090-01-02 03:04:05')
    const { meta: { expiration }, xattrs } = meta('fresh')
    assert.deepEqual([expiration, xattrs], [Date.parse('2090-01-02T03:04:05Z') / 1000, { audit: { seen: true } }])
    await press(page, 'Remove audit')
    await sees(page, 'None.')
    await press(page, 'Delete')
    await sees(page, 'Choose an item')
    await assert.rejects(stored('fresh'))
  })

  test('bytes that are not text come and go as files', async (t) => {
    server.run(['put', 'notes', 'bytes', '{}'])
    const page = await open(t, 'items', { collection: 'notes', key: 'bytes' })
    const buffer = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte))
    page.on('dialog', (dialog) => dialog.accept())
    await page.locator('input[type=file]').setInputFiles({ name: 'all.bin', mimeType: 'application/octet-stream', buffer })
    await sees(page, '000000f0  f0 f1 f2')
    const download = page.waitForEvent('download')
    await press(page, 'Download')
    assert.deepEqual(await readFile(await (await download).path()), buffer)
  })
})
