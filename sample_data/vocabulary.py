"""The words of the synthetic corpus, and the words that each co-occurs with.

Every list is in descending order of probability. No two words have the same lists, so co-occurrence counts
distinguish them. No lemma has two translations.
"""

from dataclasses import dataclass

# English, masculine, feminine; "before" if it precedes the French noun.
_ADJECTIVES = """
small petit petite before; big grand grande before; young jeune jeune before; old vieux vieille before
new nouveau nouvelle before; beautiful beau belle before; good bon bonne before; long long longue before
pretty joli jolie before; red rouge rouge; green vert verte; blue bleu bleue; yellow jaune jaune
white blanc blanche; black noir noire; grey gris grise; hot chaud chaude; cold froid froide
fresh frais fraîche; ripe mûr mûre; delicious délicieux délicieuse; heavy lourd lourde; empty vide vide
dirty sale sale; broken cassé cassée; round rond ronde; narrow étroit étroite; dark sombre sombre
deep profond profonde; quiet calme calme; noisy bruyant bruyante; modern moderne moderne
famous célèbre célèbre; tired fatigué fatiguée; happy heureux heureuse; sad triste triste
sick malade malade; rich riche riche; shy timide timide; curious curieux curieuse; polite poli polie
strict sévère sévère; wild sauvage sauvage; fast rapide rapide; difficult difficile difficile
important important importante; strange étrange étrange; funny drôle drôle; Italian italien italienne
electric électrique électrique; elegant élégant élégante
comfortable confortable confortable; hungry affamé affamée
"""

# English, French, gender, kind | adjectives | locations | possessors
_NOUNS = """
man homme m one | old elegant tired | near:station in:street
woman femme f one | young elegant rich | in:shop near:fountain
child enfant m many | happy curious sick | in:park in:bedroom
boy garçon m many | small shy noisy | in:yard behind:school
girl fille f many | small happy polite | in:garden near:school
neighbour voisin m relative | new noisy curious | in:garage on:balcony
friend ami m relative | old Italian funny | in:restaurant in:lounge
mother mère f relative | tired happy | in:lounge in:garden
father père m relative | old strict | in:garage in:cellar
sister sœur f relative | small big | in:bedroom on:beach
brother frère m relative | big small | in:attic in:park
uncle oncle m relative | rich old | in:cellar near:lake
aunt tante f relative | old sick | on:terrace in:church
cook cuisinier m one | Italian good | in:kitchen in:restaurant | restaurant hotel
baker boulanger m one | tired good | in:bakery | village
waiter serveur m one | polite young | on:terrace in:restaurant | hotel restaurant
farmer fermier m many | old rich | in:field in:barn
gardener jardinier m one | quiet old | in:greenhouse in:garden | castle park
fisherman pêcheur m many | old quiet | on:boat near:river
hunter chasseur m one | hungry young | in:forest behind:tree
teacher professeur m one | strict new | in:classroom in:library
student étudiant m many | young curious shy | in:library near:university
doctor médecin m one | good young | in:hospital | village hospital
nurse infirmière f one | polite tired | in:corridor in:hospital | school
artist artiste m one | famous strange | in:workshop in:museum
musician musicien m many | young Italian | on:stage in:street
singer chanteuse f one | famous beautiful | on:stage in:theatre
tourist touriste m many | Italian curious tired | in:hotel near:castle
mechanic mécanicien m one | good new | in:garage under:truck
worker ouvrier m many | tired young | in:factory on:roof | factory
postman facteur m one | new polite | in:street near:door | village
journalist journaliste m one | curious famous | in:office near:airport
sailor marin m many | young sick | in:harbour on:boat
customer client m many | rich important polite | in:shop in:bakery | hotel
king roi m one | old sad | in:castle in:tower
dog chien m many | big black hungry | in:yard under:table | neighbour hunter
cat chat m many | grey small black | on:roof under:armchair | neighbour
horse cheval m many | white fast beautiful | in:meadow in:barn | king
cow vache f many | black sick | in:field in:meadow | farmer
hen poule f many | white small | in:yard in:barn
duck canard m many | wild small | on:lake near:bridge
rabbit lapin m many | small grey wild | in:meadow under:tree
bird oiseau m many | blue pretty small | in:tree on:balcony
fox renard m one | hungry young | in:forest behind:barn
mouse souris f one | grey small | in:attic in:cellar
fish poisson m one | big red | in:river near:boat
apple pomme f many | red green ripe | in:basket under:tree
pear poire f many | ripe yellow | in:orchard in:basket
tomato tomate f many | ripe red beautiful | in:greenhouse in:kitchen
carrot carotte f many | fresh long | in:garden in:kitchen
onion oignon m many | white red | in:kitchen in:cellar
egg œuf m many | fresh broken | in:kitchen in:barn
cake gâteau m many | delicious big | in:bakery on:table | baker
bread pain m mass | fresh hot good | in:bakery in:basket
cheese fromage m mass | good Italian | on:table in:cellar
soup soupe f mass | hot delicious cold | in:kitchen in:restaurant
salad salade f one | green fresh | on:terrace in:kitchen
coffee café m mass | hot black | in:office on:terrace
tea thé m mass | green hot | in:lounge on:balcony
milk lait m mass | cold fresh | in:kitchen in:barn
wine vin m mass | red white Italian | in:restaurant in:cellar
bottle bouteille f many | empty green | in:cellar on:beach
plate assiette f many | dirty round white | in:kitchen in:sink
cup tasse f many | empty blue | in:sink on:table
knife couteau m one | long small | in:drawer on:table
basket panier m one | heavy empty | in:orchard in:cellar
box boîte f many | small empty round | in:attic in:wardrobe
bag sac m many | heavy black | in:corridor in:train | postman
suitcase valise f many | heavy big grey | in:hotel in:airport | tourist
key clé f many | small old | in:drawer under:carpet | garage cellar
shirt chemise f many | white dirty blue | in:bedroom in:wardrobe
dress robe f one | pretty long elegant | in:shop in:wardrobe | singer
coat manteau m one | long grey | in:corridor in:shop
hat chapeau m one | strange black elegant | on:armchair on:beach
shoe chaussure f many | dirty comfortable new | in:corridor under:wardrobe
book livre m many | good old difficult | in:library in:bedroom
letter lettre f many | long important sad | in:office in:drawer | king
newspaper journal m one | Italian old | in:train in:lounge
article article m many | important long | in:office in:library | journalist
poem poème m many | sad beautiful | in:classroom under:tree
story histoire f one | funny strange sad | in:bedroom in:classroom
lesson leçon f one | difficult new | in:classroom
problem problème m one | difficult important | in:office in:factory
song chanson f many | pretty sad Italian | on:stage in:church
music musique f mass | modern quiet | in:theatre in:lounge
film film m one | funny good new | in:lounge in:cinema
portrait portrait m one | famous beautiful | in:museum in:workshop | king artist
photo photo f many | old pretty | in:attic in:museum | castle village
statue statue f one | big white modern | in:museum near:fountain | king
gift cadeau m one | beautiful small | in:lounge in:box
flower fleur f many | yellow pretty wild | in:meadow on:balcony
rose rose f many | red beautiful white | in:garden in:greenhouse
tree arbre m many | big young | in:orchard in:park
ball ballon m one | red yellow | on:beach in:yard
car voiture f one | electric fast new | in:garage in:street | doctor neighbour
bicycle vélo m many | broken blue electric | in:yard behind:station | postman
truck camion m one | heavy yellow noisy | behind:factory on:bridge
tractor tracteur m one | green old | in:field behind:barn | farmer
engine moteur m one | noisy electric | in:garage in:workshop | truck tractor boat
boat bateau m many | small white fast | in:harbour on:lake | fisherman
train train m one | fast modern | in:station on:bridge
bus bus m one | yellow empty | near:school near:airport
clock horloge f one | broken old | in:workshop in:tower | station church
lamp lampe f one | electric pretty | in:bedroom in:office
computer ordinateur m one | new fast | in:office in:classroom | teacher
door porte f one | heavy green narrow | | house church garage
window fenêtre f many | broken big round | | bedroom classroom kitchen
wall mur m many | grey white | | garden castle factory
roof toit m one | red grey | | barn house church
table table f one | round long | in:kitchen on:terrace
armchair fauteuil m one | comfortable old | in:lounge near:window
carpet tapis m one | dirty red | in:corridor in:lounge
wardrobe armoire f one | big heavy | in:bedroom
drawer tiroir m one | empty deep | | wardrobe table
sink évier m one | dirty deep | | kitchen
house maison f one | pretty new comfortable | near:river in:village | doctor
kitchen cuisine f one | small modern | | restaurant house
bedroom chambre f one | quiet comfortable dark | | child
lounge salon m one | comfortable big | | hotel
cellar cave f one | dark cold | | castle
attic grenier m one | dark dirty | | house
corridor couloir m one | long narrow dark | | hospital school
balcony balcon m one | narrow small | | bedroom
terrace terrasse f one | beautiful quiet | | restaurant
garage garage m one | empty dirty | behind:house
yard cour f one | small noisy | | school
garden jardin m one | pretty quiet | behind:house | neighbour
greenhouse serre f one | hot small | in:garden
orchard verger m one | old beautiful | behind:village
barn grange f one | old empty | near:field
field champ m one | big green | near:forest
meadow prairie f one | green wild | near:river
forest forêt f one | dark deep | behind:castle
river rivière f one | deep cold | near:village
lake lac m one | quiet deep blue | near:forest
beach plage f one | long beautiful empty | near:hotel
harbour port m one | old small | | city
bridge pont m one | narrow new | near:harbour
street rue f one | narrow noisy | | city
village village m one | small pretty | near:lake
city ville f one | big modern Italian
park parc m one | big quiet | near:museum | city
fountain fontaine f one | pretty round | in:park | village
castle château m one | old famous | near:lake | king
tower tour f one | round grey | | castle
church église f one | small white | near:fountain | village
museum musée m one | famous modern | near:theatre | city
theatre théâtre m one | beautiful empty | near:park
stage scène f one | big dark | | theatre
cinema cinéma m one | new small | near:station
school école f one | new small | behind:church | village
classroom classe f one | noisy empty
library bibliothèque f one | quiet big | near:park | university
university université f one | famous big | | city
hospital hôpital m one | modern new | near:university
hotel hôtel m one | elegant comfortable | near:beach near:airport
restaurant restaurant m one | Italian good | near:harbour
bakery boulangerie f one | small good | near:church
shop magasin m one | big new | near:cinema
market marché m one | noisy big | near:church | village
office bureau m one | small modern | | doctor
workshop atelier m one | dark small | | artist
factory usine f one | noisy old | near:bridge
station gare f one | big old | near:market
airport aéroport m one | modern big | near:city
"""

# English singular and plural, French singular and plural | subjects | objects | complements | adverbs | times
# A verb with no complements takes the locations of its object.
_VERBS = """
eats eat mange mangent | child Hugo boy worker tourist | apple cake soup cheese egg pear | in:restaurant in:park in:train | quickly | day
buys buy achète achètent | customer woman Emma aunt | bread dress hat cheese shoe gift | for:sister in:shop | often | month
reads read lit lisent | student Sophie teacher father | book newspaper article poem letter | in:library in:train under:tree | slowly | evening
drinks drink boit boivent | man Paul sailor friend | coffee wine tea milk | on:terrace in:lounge on:balcony | always slowly | morning
repairs repair répare réparent | mechanic uncle worker Louis | engine bicycle clock tractor truck lamp | in:garage in:workshop for:neighbour | quickly
visits visit visite visitent | tourist Marie student king | museum castle city church tower factory | with:friend with:aunt | rarely | summer
prepares prepare prépare préparent | cook mother Marie | soup salad coffee cake | for:customer in:kitchen | carefully | evening
writes write écrit écrivent | journalist Emma student | article letter poem book | in:office in:bedroom in:hotel | sometimes | week
washes wash lave lavent | waiter father brother Paul | plate cup shirt car carpet | | carefully | day
opens open ouvre ouvrent | nurse woman Hugo child | window door box suitcase drawer bottle | | slowly gently
feeds feed nourrit nourrissent | farmer girl aunt | hen cow horse rabbit duck cat | in:barn in:yard in:meadow | always | morning
sells sell vend vendent | baker farmer | bread cake egg milk | to:customer to:tourist | often | morning
watches watch regarde regardent | child sister Louis | film bird boat train duck | | sometimes | evening
cuts cut coupe coupent | cook Sophie mother | onion carrot tomato bread | with:knife in:kitchen | finely
paints paint peint peignent | artist worker Louis | portrait wall door roof | | carefully | summer
follows follow suit suivent | hunter dog Paul | fox rabbit duck | in:forest in:meadow near:river | patiently | autumn
finds find trouve trouvent | girl brother neighbour Emma | key photo hat box bag mouse | | finally
gives give donne donnent | uncle Marie king | gift ball book apple | to:child to:boy to:girl | sometimes | year
sings sing chante chantent | singer musician sailor | song | on:stage in:street with:sister | gently often | evening
drives drive conduit conduisent | man neighbour farmer Sophie | car truck tractor bus | to:station to:airport to:market | slowly | day
picks pick cueille cueillent | gardener girl Emma | flower pear rose apple tomato | in:garden near:greenhouse | gently | summer
explains explain explique expliquent | teacher Marie | lesson problem poem | to:student in:classroom | patiently clearly
catches catch attrape attrapent | fisherman cat bird | fish | in:river in:lake near:bridge | finally rarely | night
serves serve sert servent | waiter cook | wine tea salad soup | to:customer on:terrace | politely
crosses cross traverse traversent | horse postman bus fox | bridge street forest river field | | quickly | night
brings bring apporte apportent | postman nurse | letter newspaper bag box | to:doctor to:neighbour | always | morning
plants plant plante plantent | gardener farmer aunt | tree rose onion carrot | in:garden behind:house near:wall | often | spring
builds build construit construisent | worker uncle king | house wall bridge tower barn | near:river near:village near:forest | quickly | year
tells tell raconte racontent | sailor father fisherman | story | to:child to:friend to:journalist | often | winter
examines examine examine examinent | doctor nurse | child sailor woman boy | in:hospital in:office | carefully | week
admires admire admire admirent | tourist artist Sophie | statue fountain portrait lake tower | with:sister with:brother | always
closes close ferme ferment | baker mother Louis | door shop window wardrobe | | gently | night
loses lose perd perdent | brother Hugo tourist | key hat suitcase shoe coat | on:beach in:station in:cinema | often | winter
sends send envoie envoient | friend journalist Paul | photo letter article gift | to:mother to:uncle to:teacher | rarely | month
hears hear entend entendent | neighbour hunter musician | music dog song engine | | clearly sometimes | night
throws throw lance lancent | boy Hugo sister | ball | to:dog on:roof in:river | gently
uses use utilise utilisent | student mechanic doctor | computer lamp knife | | rarely | day
moves move déplace déplacent | worker brother Emma | armchair wardrobe table statue | with:father with:neighbour | finally
chooses choose choisit choisissent | singer customer sister | dress coat shirt hat | | finally carefully | spring
fills fill remplit remplissent | gardener Marie waiter | basket bottle | in:orchard in:cellar | slowly | autumn
leaves leave quitte quittent | teacher student woman | school university bakery | with:friend with:child | finally | evening
chases chase poursuit poursuivent | cat fox | mouse hen | in:barn in:attic | sometimes | night
goes go va vont | woman Paul student mother musician | | to:market to:beach to:cinema to:library to:theatre to:university to:restaurant to:airport | often | week
sleeps sleep dort dorment | cat dog child | | in:lounge under:table on:carpet in:attic | peacefully | night
works work travaille travaillent | worker man Louis | | in:factory in:workshop in:harbour | rarely | winter
swims swim nage nagent | duck fish boy | | in:lake in:river under:bridge | peacefully | summer
speaks speak parle parlent | journalist nurse customer | | to:doctor to:singer to:mechanic to:waiter | politely
plays play joue jouent | child girl dog | | in:park with:ball on:beach in:yard | peacefully | day
runs run court courent | horse rabbit Hugo | | in:meadow in:forest near:lake | quickly | morning
"""  # noqa: E501

# These take "our" and other relatives "my", so that counts distinguish the two determiners.
SHARED_RELATIVES = frozenset({"neighbour", "uncle", "aunt"})

# These take no "very".
ABSOLUTE_ADJECTIVES = frozenset(
    {"new", "red", "green", "blue", "yellow", "white", "black", "grey"}
    | {"delicious", "empty", "broken", "round", "Italian", "electric", "hungry"}
)

NAMES = ("Marie", "Paul", "Sophie", "Hugo", "Emma", "Louis")

PREPOSITIONS = {
    "in": "dans",
    "on": "sur",
    "under": "sous",
    "behind": "derrière",
    "near": "près de",
    "with": "avec",
    "for": "pour",
    "to": "à",
    "of": "de",
}

ADVERBS = {
    "always": "toujours",
    "carefully": "soigneusement",
    "clearly": "clairement",
    "finally": "enfin",
    "finely": "finement",
    "gently": "doucement",
    "often": "souvent",
    "patiently": "patiemment",
    "peacefully": "paisiblement",
    "politely": "poliment",
    "quickly": "rapidement",
    "rarely": "rarement",
    "slowly": "lentement",
    "sometimes": "parfois",
}

TIMES = {
    "morning": "matin",
    "evening": "soir",
    "night": "nuit",
    "day": "jour",
    "week": "semaine",
    "month": "mois",
    "year": "année",
    "spring": "printemps",
    "summer": "été",
    "autumn": "automne",
    "winter": "hiver",
}

# Masculine, feminine, plural.
DETERMINERS = {
    "the": ("le", "la", "les"),
    "a": ("un", "une", ""),
    "this": ("ce", "cette", "ces"),
    "my": ("mon", "ma", "mes"),
    "our": ("notre", "notre", "nos"),
    "two": ("", "", "deux"),
}

BEFORE_VOWEL = {"ce": "cet", "ma": "mon", "vieux": "vieil", "beau": "bel", "nouveau": "nouvel"}

ENGLISH_PLURALS = {
    "child": "children",
    "fisherman": "fishermen",
    "tomato": "tomatoes",
    "box": "boxes",
    "this": "these",
}


@dataclass(frozen=True)
class Adjective:
    english: str
    masculine: str
    feminine: str
    precedes_noun: bool


@dataclass(frozen=True)
class Noun:
    english: str
    french: str
    is_feminine: bool
    kind: str
    """`many` has a plural, `one` has none here, `mass` takes no "a", and `relative` takes a possessive."""
    adjectives: list[str]
    locations: list[str]
    possessors: list[str]


@dataclass(frozen=True)
class Verb:
    english: tuple[str, str]
    french: tuple[str, str]
    subjects: list[str]
    objects: list[str]
    complements: list[str]
    adverbs: list[str]
    times: list[str]


def _parse_table(table: str, column_count: int) -> list[list[list[str]]]:
    """Split `table` into rows (at a line feed or ";"), cells (at "|") and words. Missing cells are empty."""
    rows = []
    for line in table.strip().replace(";", "\n").splitlines():
        cells = line.split("|")
        cells += [""] * (column_count - len(cells))
        rows.append([cell.split() for cell in cells])
    return rows


ADJECTIVES = {
    english: Adjective(english, masculine, feminine, precedes_noun=bool(flags))
    for ((english, masculine, feminine, *flags),) in _parse_table(_ADJECTIVES, 1)
}
NOUNS = {
    english: Noun(english, french, gender == "f", kind, *collocations)
    for (english, french, gender, kind), *collocations in _parse_table(_NOUNS, 4)
}
VERBS = [
    Verb((forms[0], forms[1]), (forms[2], forms[3]), *collocations) for forms, *collocations in _parse_table(_VERBS, 6)
]
