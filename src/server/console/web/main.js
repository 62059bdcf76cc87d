// The frame around the pages: the top bar, the address and the keys that work everywhere.

import { devicePage } from './fleet/device.js'
import { fleetPage } from './fleet/page.js'
import { itemsPage } from './items/page.js'
import { get, logOut, onLoginNeeded } from './lib/api.js'
import { fill, h, verbatim } from './lib/dom.js'
import { DEFAULT_SCOPE, address, field, hasUnsavedWork, link, markShown, mayDiscard, shown } from './lib/route.js'
import { button, empty, menu, region } from './lib/widgets.js'
import { askForLogin } from './login.js'
import { queryPage } from './query/page.js'
import { storePage } from './store/page.js'

/** @typedef {import('./lib/api.js').Session} Session */
/** @typedef {(context: import('./lib/route.js').Context) => import('./lib/widgets.js').Content} Page */

/** @type {Map<string, {tab: string, build: Page}>} */
const PAGES = new Map([
  ['fleet', { tab: 'Fleet', build: fleetPage }],
  ['device', { tab: 'Fleet', build: devicePage }],
  ['items', { tab: 'Items', build: itemsPage }],
  ['query', { tab: 'Query', build: queryPage }],
  ['store', { tab: 'Store', build: storePage }],
])
const TABS = ['Fleet', 'Items', 'Query', 'Store']
const THEME = 'settee.theme'

const top = /** @type {HTMLElement} */ (document.getElementById('top'))
const main = /** @type {HTMLElement} */ (document.getElementById('page'))
let visit = new AbortController()
/** @type {((changed: string[]) => boolean) | undefined} */
let follow
/** @type {string | undefined} */
let user

function show() {
  visit.abort()
  visit = new AbortController()
  follow = undefined
  markShown()
  const name = address().page || 'fleet'
  const page = PAGES.get(name)
  document.title = [field('device'), page?.tab, 'Settee'].filter(Boolean).join(' · ')
  const content = region(visit.signal, async (signal) => {
    /** @type {Session} */
    const session = await get('/settee/session', {}, signal)
    const scope = field('scope') || firstScope(session)
    user = session.user
    drawTop(session, scope, page?.tab)
    if (!page) return empty('There is no such page', h('a', { href: link('fleet') }, 'Go to the fleet'))
    return page.build({
      session,
      scope,
      signal,
      collection: (name) => session.collections.find((it) => it.scope === scope && it.name === name),
      onAddress: (own) => (follow = own),
    })
  }, `stack ${page ? name : ''}`)
  fill(main, content)
  main.focus({ preventScroll: true })
  scrollTo(0, 0)
  content.load()
}

/**
 * The scope to show when the address names none: one with readings, and the default one for choice.
 * @param {Session} session
 */
function firstScope({ collections }) {
  const withReadings = collections.filter((it) => it.name === 'readings')
  const scopes = (withReadings.length > 0 ? withReadings : collections).map((it) => it.scope)
  return scopes.includes(DEFAULT_SCOPE) ? DEFAULT_SCOPE : (scopes[0] ?? DEFAULT_SCOPE)
}

/**
 * @param {Session} session
 * @param {string} scope
 * @param {string | undefined} tab
 */
function drawTop(session, scope, tab) {
  const tabs = TABS.map((name, index) => {
    const hints = { title: `Alt+${index + 1}`, 'aria-keyshortcuts': `Alt+${index + 1}` }
    return h('a', { href: link(name.toLowerCase()), 'aria-current': name === tab && 'page', ...hints }, name)
  })
  const scopes = [...new Set([scope, ...session.collections.map((it) => it.scope)])].sort()
  const scopeMenu = menu('Scope', scopes.map((name) => [name, name]), scope, (chosen) => {
    scopeMenu.value = scope
    location.hash = link((tab ?? 'Fleet').toLowerCase(), { scope: chosen })
  })
  fill(
    top,
    h('a', { class: 'brand', href: link('fleet'), title: `Settee ${session.version}` }, h('img', { src: 'icon.svg', alt: '' }), 'Settee'),
    h('nav', { 'aria-label': 'Pages' }, tabs),
    session.temporary && h('span', { class: 'badge', title: 'It is removed when the server stops' }, 'Temporary store'),
    tab !== 'Store' && scopeMenu,
    button('◐', switchTheme, { class: 'quiet', 'aria-label': 'Switch between light and dark', title: 'Light or dark' }),
    h('span', { class: 'faint user' }, verbatim(session.user, 40)),
    button('Log out', leave, { class: 'quiet' }),
  )
}

async function leave() {
  if (!mayDiscard()) return
  visit.abort()
  await logOut()
  sessionStorage.clear()
  location.reload()
}

const systemIsDark = matchMedia('(prefers-color-scheme: dark)')

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? (systemIsDark.matches ? 'dark' : 'light')
  dispatchEvent(new Event('themechange'))
}

/** A switch back to the system's theme follows the system again. */
function switchTheme() {
  const toDark = document.documentElement.dataset.theme !== 'dark'
  if (toDark === systemIsDark.matches) localStorage.removeItem(THEME)
  else localStorage.setItem(THEME, toDark ? 'dark' : 'light')
  applyTheme()
}

addEventListener('hashchange', () => {
  if (!mayDiscard()) return history.pushState(null, '', shown || '#/')
  const [before, now] = [address(shown), address()]
  const changed = Object.keys({ ...before.fields, ...now.fields }).filter((it) => before.fields[it] !== now.fields[it])
  markShown()
  if (before.page !== now.page || changed.includes('scope') || !follow?.(changed)) show()
})

addEventListener('beforeunload', (event) => hasUnsavedWork() && event.preventDefault())

addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || document.querySelector('dialog')) return
  const isTyping = event.target instanceof HTMLElement && event.target.matches('input, textarea, select')
  // On a Mac, Alt with a digit types a character such as [ or #.
  const tab = event.altKey && (!isTyping || /^\d$/.test(event.key)) && TABS[Number(event.code.replace('Digit', '')) - 1]
  const box = event.key === '/' && !isTyping && main.querySelector('[aria-keyshortcuts~="/"]')
  if (tab) location.hash = link(tab.toLowerCase())
  else if (box instanceof HTMLElement) box.focus()
  else return
  event.preventDefault()
})

onLoginNeeded(async () => {
  // What is on the page is for the user who was there.
  if ((await askForLogin(user)) !== user && user !== undefined) {
    user = undefined
    show()
  }
})
systemIsDark.addEventListener('change', applyTheme)
applyTheme()
show()
